"""What happens when a maintenance entry is saved or deleted, and the status that is shown for it."""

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
    origins_in_force = set(MaintenancePeriod.objects.in_force(now).values_list("origin", flat=True))
    return [_summarize_entry(entry, now, is_in_force=entry.origin in origins_in_force) for entry in entries]


def _summarize_entry(entry: Maintenance, now: datetime, *, is_in_force: bool) -> MaintenanceSummary:
    timetable = entry.timetable
    rule = entry.describe_rule() + entry.describe_hours()
    if timetable:
        rule += f", for {format_duration(entry.duration)}"
    if not entry.enabled:
        return MaintenanceSummary(rule=rule, status="paused", next_run=None)

    next_run = next(timetable.job_times(now), None) if timetable else None
    if is_in_force:
        status = "running"
    elif next_run:
        status = "idle"
    else:
        status = "completed"
    return MaintenanceSummary(rule=rule, status=status, next_run=next_run)


class MaintenanceRules(MaintenanceScopeRules[Maintenance]):
    run_time_fields = tuple(MaintenanceSummary.__annotations__)

    def on_saved(self, subject: Maintenance, caller: Caller) -> None:
        periods.reschedule(subject)

    def why_undeletable(self, subject: Maintenance, caller: Caller) -> str:
        if subject.is_trusted and not caller.is_administrator:
            return "an administrator set it up for all folders"
        return ""

    def before_delete(self, subject: Maintenance, caller: Caller) -> None:
        # Rescheduling a disabled entry ends its periods and stores no new ones.
        subject.enabled = False
        periods.reschedule(subject)

    def run_time_state(self, subjects: Sequence[Maintenance]) -> list[MaintenanceSummary]:
        return summarize(subjects)
