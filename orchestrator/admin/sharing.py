"""The base of the pages of objects that can be shared with other folders."""

from typing import TypeVar

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from orchestrator.access.caller import caller_of
from orchestrator.access.sharing import folder_name_for
from orchestrator.config.models import Shareable
from orchestrator.console.config_admin import ConfigAdmin

S = TypeVar("S", bound=Shareable)


class ShareableAdmin(ConfigAdmin[S]):
    """Its list names a row's folder only to the members of that folder."""

    def get_queryset(self, request: HttpRequest) -> QuerySet[S]:
        folder_name = folder_name_for(caller_of(request))
        # Django's type stubs lose the type variable in `annotate`.
        return super().get_queryset(request).annotate(folder_name=folder_name)  # type: ignore[return-value]

    def get_list_display(self, request: HttpRequest) -> tuple[str, ...]:
        columns = super().get_list_display(request)
        return tuple("folder_name" if column == "folder" else str(column) for column in columns)

    @admin.display(description="Folder", ordering="folder_name")
    def folder_name(self, row: S) -> str:
        return str(vars(row)["folder_name"])
