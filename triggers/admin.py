"""The one table of all triggers. The other pages are defined beside the code that they serve."""

from importlib import import_module
from typing import Any, cast

from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest
from django.shortcuts import redirect
from django.urls import URLPattern, reverse

from orchestrator.access.caller import caller_of
from orchestrator.console import display
from orchestrator.console.exports import export_actions
from orchestrator.console.filters import TagFilter
from orchestrator.console.navigation import Menu
from orchestrator.console.scoped import Panel, ScopedFilter
from orchestrator.editing import files, registry
from orchestrator.editing.export import by_name
from triggers import kinds
from triggers.console.actions import TriggerActions
from triggers.console.importing import import_page
from triggers.console.triggers import with_display
from triggers.engine import sources, status
from triggers.engine.models import Trigger
from triggers.maintenance.editing import summarize
from triggers.maintenance.models import Maintenance

# Importing a module registers its pages.
for module in ("console.events", "console.jobs", "calendars.admin", "maintenance.admin"):
    import_module(f"triggers.{module}")
kinds.import_from_each("admin")


class KindFilter(admin.SimpleListFilter):
    title = parameter_name = "kind"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(kind, source.label) for kind, source in sources.by_kind().items()]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset.filter(kind=self.value()) if self.value() else queryset


class StatusFilter(admin.SimpleListFilter):
    title = parameter_name = "status"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        return [*status.TriggerStatus.choices, ("overdue", "Overdue")]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        if self.value() == "overdue":
            return queryset.filter(status.is_overdue())
        return status.with_status(queryset).filter(status=self.value()) if self.value() else queryset


def _export(rows: QuerySet[Any], chosen_format: str) -> bytes:
    return files.export_table(
        by_name(registry.named("triggers").rows().filter(pk__in=rows.values("pk"))), chosen_format
    )


EXPORTS = export_actions("triggers", _export)


@admin.register(Trigger)
class TriggerListAdmin(TriggerActions):
    menu = Menu("Automate", 0, "bolt")
    is_live = True
    list_display = ["name", "source", "rule", "runs", "status", "last_run", "next_run", "results"]
    list_filter = [KindFilter, StatusFilter, ("process", ScopedFilter), TagFilter, ("folder", ScopedFilter)]
    search_fields = ["name", "description", "process__name"]
    empty_hint = "A trigger starts a process on a schedule, or when something arrives."

    def prepare_rows(self, request: HttpRequest, rows: list[Any]) -> None:
        with_display(rows)

    @admin.display(description="Kind", ordering="kind")
    def source(self, row: Any) -> str:
        return str(row.kind_label)

    def rule(self, row: Any) -> str:
        return cast(str, row.rule_shown)

    @admin.display(description="Process or queue", ordering="process__name")
    def runs(self, row: Any) -> str:
        return display.link(row.whole.process or row.whole.to_queue)

    def status(self, row: Any) -> str:
        return cast(str, row.badges)

    @admin.display(ordering="totals__last_run")
    def last_run(self, row: Any) -> str:
        return display.local_time(row.shown["last_run"])

    @admin.display(ordering="timer__next_due")
    def next_run(self, row: Any) -> str:
        return display.local_time(row.shown["next_run"])

    @admin.display(description="Last results")
    def results(self, row: Any) -> str:
        return cast(str, row.strip)

    def get_actions(self, request: HttpRequest, *_: Any, **__: Any) -> dict[str, Any]:
        return super().get_actions(request) | EXPORTS

    def more_urls(self) -> list[URLPattern]:
        return [self.route("import/", import_page, "import"), self.route("export/", self.export_view, "export")]

    def export_view(self, request: HttpRequest) -> Any:
        if not self.has_view_permission(request):
            raise PermissionDenied
        return EXPORTS["export_xlsx"][0](self, request, self.get_queryset(request))

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> Any:
        buttons = [("Export all", "download", self.url("export"))]
        buttons += [("Import", "upload", self.url("import"))] if self.has_add_permission(request) else []
        entries = list(
            caller_of(request).restrict(Maintenance.objects.select_related("calendar").order_by("name"))[:20]
        )
        shown = {"entries": list(zip(entries, summarize(entries), strict=True))}
        panels = [Panel("Planned maintenance", "triggers/maintenance.html", shown, display.list_url(Maintenance))]
        return super().changelist_view(request, {"list_buttons": buttons, "panels": panels if entries else []})

    def change_view(self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None) -> Any:
        return redirect(self.find(request, object_id))

    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: Any = None) -> Any:
        if not self.has_add_permission(request):
            raise PermissionDenied
        choices = [
            (source, reverse(f"admin:{source.model._meta.app_label}_{source.model._meta.model_name}_add"))
            for source in sources.by_kind().values()
        ]
        return display.page(request, "triggers/kinds.html", "What should start it?", kinds=choices)
