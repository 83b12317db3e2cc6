"""Lists the jobs that the schedules will start, and lets a simulation place them on the robots."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from itertools import islice

from operations.console.simulation import PredictedJob, Simulation
from robots.fleet import Fleet
from robots.models import MaintenancePeriod
from triggers.maintenance.models import Maintenance
from triggers.maintenance.periods import periods_of
from triggers.schedule.models import ScheduleTrigger

MAX_FIRINGS_PER_SCHEDULE = 700  # This is enough for a firing every 15 minutes for a week.
MAX_FIRINGS_IN_TOTAL = 20_000


@dataclass(frozen=True)
class Forecast:
    runs: list[PredictedJob]
    maintenance_periods: list[MaintenancePeriod]
    left_out: list[ScheduleTrigger]  # These triggers have too many firings to simulate.


def forecast(triggers: Iterable[ScheduleTrigger], fleet: Fleet, until: datetime) -> Forecast:
    jobs: list[PredictedJob] = []
    left_out = []
    for trigger in triggers:
        if not trigger.timetable or trigger.why_inactive():
            continue
        due_times = _due_times(trigger, fleet.now, until)
        if len(due_times) > MAX_FIRINGS_PER_SCHEDULE or len(jobs) > MAX_FIRINGS_IN_TOTAL:
            left_out.append(trigger)
        else:
            jobs += [PredictedJob(trigger, due) for due in due_times]
    jobs.sort(key=lambda job: (job.due, -job.trigger.priority))

    maintenance_periods = _maintenance_periods(fleet.now, until)
    simulation = Simulation(fleet, maintenance_periods, until)
    for job in jobs:
        simulation.place(job)
    return Forecast(jobs, maintenance_periods, left_out)


def _due_times(trigger: ScheduleTrigger, now: datetime, until: datetime) -> list[datetime]:
    """Returns when the trigger's jobs are due. It stops once there are more than MAX_FIRINGS_PER_SCHEDULE."""
    assert trigger.timetable
    limit = MAX_FIRINGS_PER_SCHEDULE + 1
    if trigger.runs_left is not None:
        limit = min(limit, trigger.runs_left)

    # "Set next run" replaces the firing at `moved_from` by one at `moved_to`.
    progress = trigger.progress
    due_times = []
    start = now
    if progress.moved_to:
        due_times.append(progress.moved_to)
        start = max(now, progress.moved_to)
    regular_times = (at for at in trigger.timetable.job_times(start, until) if at != progress.moved_from)
    due_times.extend(islice(regular_times, limit))
    return due_times


def _maintenance_periods(now: datetime, until: datetime) -> list[MaintenancePeriod]:
    """Returns the current periods that a person started and all the planned ones, sorted by their start."""
    periods = list(MaintenancePeriod.objects.in_force(now).filter(origin="").prefetch_related("robots"))
    entries = Maintenance.objects.filter(enabled=True).select_related("calendar").prefetch_related("robots")
    for entry in entries:
        for starts_at, ends_at in islice(periods_of(entry, now, until), MAX_FIRINGS_PER_SCHEDULE):
            periods.append(entry.build_period(starts_at, ends_at))
    return sorted(periods, key=lambda period: period.starts_at)
