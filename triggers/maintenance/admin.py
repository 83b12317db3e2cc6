"""The pages of planned maintenance."""

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from orchestrator.console import display
from orchestrator.console.menu import Menu
from orchestrator.console.row_data import RowData
from orchestrator.console.scoped import Facts, Panel
from robots.admin.maintenance import describe_scope
from robots.models import MaintenancePeriod
from triggers.console.kind import HOURS_FIELDS
from triggers.maintenance.editing import MaintenanceSummary, summarize
from triggers.maintenance.models import Maintenance
from triggers.schedule.admin import ScheduledAdmin

MAX_LISTED_PERIODS = 15


@admin.register(Maintenance)
class MaintenanceAdmin(ScheduledAdmin[Maintenance]):
    menu = Menu("Fleet", 2, "construction", "Planned maintenance")
    list_display = ["name", "rule", "covers", "status", "next_period"]
    empty_hint = "Planned maintenance blocks jobs on a schedule, for robots, tagged processes or the whole server."
    change_form_after_template = "triggers/maintenance_previews.html"

    row_data = RowData[MaintenanceSummary]()

    def __init__(self, model: type[Maintenance], admin_site: admin.AdminSite) -> None:
        super().__init__(model, admin_site)
        self.tabs = {
            "Main": ("name", "enabled", "robots", "group", "tags"),
            "Schedule": ("duration", *self.section_tab_fields(Maintenance.sections["schedule"])),
            "Hours": HOURS_FIELDS,
        }

    def get_queryset(self, request: HttpRequest) -> QuerySet[Maintenance]:
        return super().get_queryset(request).select_related("group", "calendar").prefetch_related("robots")

    def prepare_rows(self, request: HttpRequest, rows: list[Maintenance]) -> None:
        self.row_data.set({entry.pk: summary for entry, summary in zip(rows, summarize(rows), strict=True)})

    def rule(self, entry: Maintenance) -> str:
        return self.row_data[entry]["rule"]

    def covers(self, entry: Maintenance) -> str:
        return describe_scope(entry)

    def status(self, entry: Maintenance) -> str:
        return display.badge(self.row_data[entry]["status"])

    def next_period(self, entry: Maintenance) -> str:
        return display.local_time(self.row_data[entry]["next_run"])

    def facts(self, request: HttpRequest, subject: Maintenance) -> Facts:
        self.prepare_rows(request, [subject])
        return [
            ("Status", self.status(subject)),
            ("Schedule", self.rule(subject)),
            ("Covers", self.covers(subject)),
            ("Next period", self.next_period(subject)),
        ]

    def panels(self, request: HttpRequest, subject: Maintenance) -> list[Panel]:
        periods = MaintenancePeriod.objects.filter(origin=subject.origin).order_by("-starts_at")
        periods_url = display.list_url(MaintenancePeriod, origin=subject.origin)
        return [Panel("History", "triggers/periods.html", {"periods": periods[:MAX_LISTED_PERIODS]}, periods_url)]
