"""The list filter for models that have tags."""

from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest

from orchestrator.access.caller import caller_of
from orchestrator.console.typevars import M


class TagFilter(admin.SimpleListFilter):
    """SQLite has no `contains` lookup for JSON, so this filter searches the distinct tag lists in Python."""

    title = "tag"
    parameter_name = "tag"

    def lookups(self, request: HttpRequest, model_admin: admin.ModelAdmin[M]) -> list[tuple[str, str]]:
        tagged_rows = caller_of(request).restrict(model_admin.model._default_manager.exclude(tags=[]))
        self.tag_lists: list[list[str]] = list(tagged_rows.values_list("tags", flat=True).distinct())
        all_tags = {tag.casefold(): tag for tags in self.tag_lists for tag in tags}
        return [(tag, tag) for _, tag in sorted(all_tags.items())]

    def queryset(self, request: HttpRequest, queryset: QuerySet[M]) -> QuerySet[M]:
        chosen_tag = self.value()
        if not chosen_tag:
            return queryset
        condition = Q(pk__in=[])  # This matches no row, where an empty Q() would match all.
        for tags in self.tag_lists:
            if chosen_tag.casefold() in map(str.casefold, tags):
                condition |= Q(tags=tags)
        return queryset.filter(condition)
