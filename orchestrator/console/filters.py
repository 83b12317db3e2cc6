from typing import Any

from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest

from orchestrator.access.caller import caller_of


class TagFilter(admin.SimpleListFilter):
    """In Python, since SQLite cannot look into a JSON list. It reads each distinct list of tags once."""

    title = "tag"
    parameter_name = "tag"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        rows = caller_of(request).restrict(model_admin.model._default_manager.exclude(tags=[]))
        self.lists = list(rows.values_list("tags", flat=True).distinct())
        return [(tag, tag) for tag in sorted({tag for tags in self.lists for tag in tags})]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        if not self.value():
            return queryset
        matching = Q(pk__in=[])
        for tags in self.lists:
            matching |= Q(tags=tags) if self.value() in tags else Q()
        return queryset.filter(matching)
