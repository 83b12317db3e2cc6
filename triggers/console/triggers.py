"""The one table of all triggers."""

from collections import defaultdict
from typing import Any, cast

from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.db.models import OuterRef, QuerySet, Subquery
from django.db.models.functions import JSONArray
from django.http import HttpRequest
from django.shortcuts import redirect
from django.urls import URLPattern, reverse
from django.utils import timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString

from orchestrator.access.caller import caller_of
from orchestrator.console import display
from orchestrator.console.exports import export_actions
from orchestrator.console.filters import TagFilter
from orchestrator.console.navigation import Menu
from orchestrator.console.scoped import Panel, ScopedFilter
from orchestrator.editing import files, registry
from orchestrator.editing.export import by_name
from robots.models import Job
from triggers.console.actions import TriggerActions
from triggers.console.importing import import_page
from triggers.engine import sources, status
from triggers.engine.models import Trigger
from triggers.maintenance.models import Maintenance
from triggers.maintenance.rules import summarize

STRIP_LENGTH = 10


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


def with_display(rows: list[Any]) -> list[Any]:
    """Gives each trigger `shown`, `rule_shown`, `badges` and `strip`, in a fixed number of queries."""
    # One index lookup for each of the ten, however long a trigger's history is.
    newest = Job.objects.filter(origin=status.origin_of(OuterRef("pk"))).order_by("-pk").values("pk")
    latest = JSONArray(*(Subquery(newest[n : n + 1]) for n in range(STRIP_LENGTH)))
    triggers = status.load_by_kind(rows, latest_jobs=latest)
    results = defaultdict(list)
    job_ids = [job_id for trigger in triggers for job_id in vars(trigger)["latest_jobs"] if job_id]
    for origin, *job in Job.objects.filter(pk__in=job_ids).order_by("pk").values_list("origin", "pk", "status"):
        results[origin].append(job)
    jobs_url = display.list_url(Job)
    for row, trigger, shown in zip(rows, triggers, status.summarize(triggers), strict=True):
        row.kind_label = sources.by_kind()[row.kind].label
        row.whole, row.shown, row.badges = trigger, shown, status_badges(shown)
        row.strip = strip(results[row.origin], jobs_url)
        # Else "At 09:00" would stand beside a next run at 08:00, unexplained.
        zone = other_zone(trigger) if trigger.kind == "schedule" else ""
        row.rule_shown = (
            format_html('{} <span class="faint zone">{}</span>', shown["rule"], zone) if zone else shown["rule"]
        )
    return rows


def other_zone(trigger: Trigger) -> str:
    """The name of its zone, if the clock there differs from the viewer's."""
    now = timezone.now()
    return "" if now.astimezone(trigger.zone).utcoffset() == timezone.localtime(now).utcoffset() else trigger.timezone


def status_badges(shown: status.Summary) -> str:
    overdue = display.badge("overdue") if shown["overdue"] else ""
    return format_html("{} {}", display.badge(shown["status"], shown["last_error"] or ""), overdue)


def strip(jobs: list[Any], jobs_url: str) -> str:
    """A page has 500 of these marks. They hold no user's text, so they are not escaped one by one."""
    links = "".join(
        f'<a href="{jobs_url}{pk}/change/" class="{display.tone(status)}" title="Job {pk}: {status}"></a>'
        for pk, status in jobs
    )
    return SafeString(f'<span class="strip">{links}</span>') if jobs else "-"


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
        kinds = [
            (source, reverse(f"admin:{source.model._meta.app_label}_{source.model._meta.model_name}_add"))
            for source in sources.by_kind().values()
        ]
        return display.page(request, "triggers/kinds.html", "What should start it?", kinds=kinds)
