from collections.abc import Sequence
from datetime import datetime
from typing import TypedDict

from django.utils import timezone

from orchestrator.access.caller import Caller
from orchestrator.times.notation import format_duration
from robots.editing import MaintenanceScopeRules
from robots.models import MaintenancePeriod
from triggers.maintenance import periods
from triggers.maintenance.models import Maintenance


class MaintenanceSummary(TypedDict):
    rule: str
    status: str
    next_run: datetime | None


def summarize(entries: Sequence[Maintenance]) -> list[MaintenanceSummary]:
    now = timezone.now()
    in_force = set(MaintenancePeriod.objects.in_force(now).values_list("origin", flat=True))
    summaries = []
    for entry in entries:
        next_run = next(entry.timetable.job_times(now), None) if entry.timetable and entry.enabled else None
        if not entry.enabled:
            status = "paused"
        elif entry.origin in in_force:
            status = "running"
        else:
            status = "idle" if next_run else "completed"
        rule = entry.in_words() + (f", for {format_duration(entry.duration)}" if entry.timetable else "")
        summaries.append(MaintenanceSummary(rule=rule, status=status, next_run=next_run))
    return summaries


class MaintenanceRules(MaintenanceScopeRules[Maintenance]):
    run_time_fields = tuple(MaintenanceSummary.__annotations__)

    def on_saved(self, subject: Maintenance, caller: Caller) -> None:
        periods.reschedule(subject)

    def why_undeletable(self, subject: Maintenance, caller: Caller) -> str:
        if subject.is_trusted and not caller.is_administrator:
            return "an administrator set it up for all folders"
        return ""

    def before_delete(self, subject: Maintenance, caller: Caller) -> None:
        subject.enabled = False
        periods.reschedule(subject)

    def run_time_state(self, subjects: Sequence[Maintenance]) -> list[MaintenanceSummary]:
        return summarize(subjects)
