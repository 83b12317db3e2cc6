"""Plays the schedules forward on the robots that there are, with each process's usual duration."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import islice
from statistics import median

from robots.fleet import Fleet
from robots.load import RobotLoad
from robots.models import Job, MaintenancePeriod, Status
from triggers.maintenance.models import Maintenance
from triggers.maintenance.periods import periods_of
from triggers.schedule.models import ScheduleTrigger

UNKNOWN_DURATION = timedelta(minutes=1)
RECENT_JOBS = 5000
MAX_FIRINGS_EACH = 700  # every quarter of an hour for a week
MAX_FIRINGS = 20_000
NOTICEABLE_WAIT = timedelta(minutes=1)


@dataclass
class Run:
    trigger: ScheduleTrigger
    due: datetime
    robot_id: int | None = None
    start: datetime | None = None
    end: datetime | None = None
    warning: str = ""


@dataclass
class Forecast:
    runs: list[Run] = field(default_factory=list)
    holds: list[MaintenancePeriod] = field(default_factory=list)
    left_out: list[ScheduleTrigger] = field(default_factory=list)  # they fire too often to draw


def usual_durations() -> dict[int, timedelta]:
    took = defaultdict(list)
    recent = Job.objects.order_by("-pk").values_list("status", "process", "started_at", "finished_at")[:RECENT_JOBS]
    for status, process, started, finished in recent:
        if status == Status.SUCCEEDED and started and finished:
            took[process].append((finished - started).total_seconds())
    return {process: timedelta(seconds=median(seconds)) for process, seconds in took.items()}


def _holds(now: datetime, until: datetime) -> list[MaintenancePeriod]:
    holds = list(MaintenancePeriod.objects.in_force(now).filter(origin="").prefetch_related("robots"))
    for entry in Maintenance.objects.filter(enabled=True).select_related("calendar").prefetch_related("robots"):
        holds += (entry.build_period(*period) for period in islice(periods_of(entry, now, until), MAX_FIRINGS_EACH))
    return sorted(holds, key=lambda hold: hold.starts_at)


def forecast(triggers: Iterable[ScheduleTrigger], fleet: Fleet, until: datetime) -> Forecast:
    result = Forecast(holds=_holds(fleet.now, until))
    for trigger in triggers:
        if (timetable := trigger.timetable) and not trigger.why_inactive():
            runs_left = MAX_FIRINGS_EACH + 1 if trigger.runs_left is None else trigger.runs_left
            moved = [trigger.progress.moved_to] if trigger.progress.moved_to else []
            later = (
                at for at in timetable.job_times(max([fleet.now, *moved]), until) if at != trigger.progress.moved_from
            )
            firings = [*moved, *islice(later, min(runs_left, MAX_FIRINGS_EACH + 1))]
            if len(firings) > MAX_FIRINGS_EACH or len(result.runs) > MAX_FIRINGS:
                result.left_out.append(trigger)
            else:
                result.runs += (Run(trigger, due) for due in firings)
    result.runs.sort(key=lambda run: (run.due, -run.trigger.priority))
    simulation = _Simulation(fleet, result.holds, until)
    for run in result.runs:
        simulation.place(run)
    return result


class _Simulation:
    def __init__(self, fleet: Fleet, holds: list[MaintenancePeriod], until: datetime) -> None:
        self.fleet, self.holds, self.until, self.durations = fleet, holds, until, usual_durations()
        self.free_at = {robot_id: [fleet.now] * member.robot.slots for robot_id, member in fleet.loads.items()}
        self.ends: dict[int, list[datetime]] = defaultdict(list)
        self.options: dict[int, list[tuple[RobotLoad, list[MaintenancePeriod]]]] = {}
        for robot_id, process, started in Job.objects.filter(status=Status.RUNNING).values_list(
            "robot", "process", "started_at"
        ):
            if started and (slots := self.free_at.get(robot_id)):
                slots[slots.index(min(slots))] = max(fleet.now, started + self.durations.get(process, UNKNOWN_DURATION))

    def _options(self, trigger: ScheduleTrigger) -> list[tuple[RobotLoad, list[MaintenancePeriod]]]:
        """Each robot that could run it, with the maintenance that it would meet there."""
        if trigger.pk not in self.options:
            job, fleet = trigger.placement(), self.fleet
            able = [member for member in fleet.targets(job) if not fleet.why_unsuitable(member, job)]
            # Counting on a robot that is offline would hide the queue on those that are left.
            online = [member for member in able if member.state.is_online]
            self.options[trigger.pk] = [
                (
                    member,
                    [hold for hold in self.holds if hold.covers_job(job) or fleet.is_covered_by(hold, member, job)],
                )
                for member in online or able
            ]
        return self.options[trigger.pk]

    def place(self, run: Run) -> None:
        trigger, choices = run.trigger, []
        assert trigger.process
        blocking, ends = trigger.process.blocking, self.ends[trigger.pk]
        ready = max(
            [run.due, *(ends[-trigger.max_concurrent :][:1] if 0 < trigger.max_concurrent <= len(ends) else [])]
        )
        for member, holds in self._options(trigger):
            start = max(ready, (max if blocking else min)(self.free_at[member.robot.pk]))
            for hold in holds:
                if hold.starts_at <= start < (hold.ends_at or self.until):
                    start = hold.ends_at or self.until
            # Also when it waits behind other jobs that the maintenance has held up.
            met = (hold for hold in holds if hold.starts_at <= start and run.due < (hold.ends_at or self.until))
            held_by = next((hold.name for hold in met), "")
            choices.append((start, member.robot.pk, held_by))
        if not choices:
            run.warning = "No robot can run it."
            return
        start, robot_id, held_by = min(choices)
        deadlines = [
            trigger.deadline(run.due, trigger.stop_after, trigger.stop_at),
            trigger.deadline(run.due, trigger.interrupt_after, trigger.interrupt_at),
        ]
        end, deadline = (
            start + self.durations.get(trigger.process.pk, UNKNOWN_DURATION),
            min(filter(None, deadlines), default=None),
        )
        warnings = [f"It will meet the maintenance {held_by}."] if held_by else []
        if deadline and end > deadline:
            warnings.append("It will hit its deadline.")
            end = max(start, deadline)
        if warnings:
            run.warning = " ".join(warnings)
        elif start - run.due > NOTICEABLE_WAIT:
            run.warning = "It will queue behind other jobs."
        elif not self.fleet.loads[robot_id].state.is_online:
            run.warning = "Every robot that can run it is offline now."
        run.robot_id, run.start, run.end = robot_id, start, end
        slots = self.free_at[robot_id]
        for slot in range(len(slots)) if blocking else [slots.index(min(slots))]:
            slots[slot] = end
        ends.append(end)
