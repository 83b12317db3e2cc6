"""The base of every model admin in the console: its templates, its list and its place in the sidebar."""

from collections.abc import Mapping
from typing import Any

from django.db.models import Model
from django.http import HttpRequest
from django.utils.text import capfirst
from unfold.admin import ModelAdmin

from orchestrator.console import internals
from orchestrator.console.menu import Menu

ExtraContext = Mapping[str, object] | None


class ConsoleAdmin(ModelAdmin):
    """It checks no roles. Use `ScopedAdmin` or `ConfigAdmin`, unless the pages are for administrators only."""

    menu: Menu | None = None  # None gives the model no entry in the sidebar.
    listed_under: type[Model] | None = None  # The sidebar highlights that model's entry on these pages.
    is_live = False  # Whether the list refreshes itself.
    empty_hint = ""  # What the list says while it has no rows.

    change_list_template = "console/list.html"
    change_form_template = "console/form.html"

    @property
    def list_title(self) -> str:
        if self.menu and self.menu.title:
            return self.menu.title
        return capfirst(str(self.opts.verbose_name_plural))

    def changelist_view(self, request: HttpRequest, extra_context: ExtraContext = None) -> Any:
        internals.set_heading(request, self.list_title)
        context: dict[str, Any] = {"title": self.list_title, **(extra_context or {})}
        response = super().changelist_view(request, context)
        internals.complete_list_context(response, lambda rows: self.prepare_rows(request, rows))
        return response

    def prepare_rows(self, request: HttpRequest, rows: list[Any]) -> None:
        """Override this to load data for a whole page of rows, so that the columns need no query for each row."""
