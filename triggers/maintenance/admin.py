from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from orchestrator.console import display
from orchestrator.console.navigation import Menu
from orchestrator.console.scoped import Facts, Panel
from robots.admin.maintenance import scope_in_words
from robots.models import MaintenancePeriod
from triggers.console.kind import HOURS
from triggers.maintenance.editing import summarize
from triggers.maintenance.models import Maintenance
from triggers.schedule.admin import ScheduledAdmin


@admin.register(Maintenance)
class MaintenanceAdmin(ScheduledAdmin):
    menu = Menu("Fleet", 2, "construction", "Planned maintenance")
    list_display = ["name", "rule", "holds", "status", "next_period"]
    empty_hint = "Planned maintenance holds robots, tagged processes or the whole server on a schedule."

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        schedule = ("duration", *self.source_tab(Maintenance.sections["schedule"]))
        self.tabs = {"Main": ("name", "enabled", "robots", "group", "tags"), "Schedule": schedule, "Hours": HOURS}

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return super().get_queryset(request).select_related("group", "calendar").prefetch_related("robots")

    def prepare_rows(self, request: HttpRequest, rows: list[Any]) -> None:
        for row, shown in zip(rows, summarize(rows), strict=True):
            row.shown = shown

    def rule(self, entry: Any) -> str:
        return str(entry.shown["rule"])

    def holds(self, entry: Maintenance) -> str:
        return scope_in_words(entry)

    def status(self, entry: Any) -> str:
        return display.badge(entry.shown["status"])

    def next_period(self, entry: Any) -> str:
        return display.local_time(entry.shown["next_run"])

    def facts(self, request: HttpRequest, subject: Any) -> Facts:
        self.prepare_rows(request, [subject])
        labels = {"Status": self.status, "Schedule": self.rule, "Holds": self.holds, "Next period": self.next_period}
        return [(label, show(subject)) for label, show in labels.items()]

    def panels(self, request: HttpRequest, subject: Any) -> list[Panel]:
        holds = MaintenancePeriod.objects.filter(origin=subject.origin).order_by("-starts_at")[:15]
        return [
            Panel(
                "History",
                "triggers/periods.html",
                {"holds": holds},
                display.list_url(MaintenancePeriod, origin=subject.origin),
            )
        ]
