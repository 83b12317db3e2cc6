"""Predicts when and on which robot each future job runs, from how long its process usually takes."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from statistics import median
from typing import NamedTuple

from robots.fleet import Fleet
from robots.models import Job, MaintenancePeriod, Status
from triggers.schedule.models import ScheduleTrigger

DEFAULT_DURATION = timedelta(minutes=1)  # It is used for a process that has not succeeded recently.
MAX_JOBS_FOR_DURATIONS = 5000
MAX_WAIT_WITHOUT_WARNING = timedelta(minutes=1)


@dataclass
class PredictedJob:
    trigger: ScheduleTrigger
    due: datetime
    # `Simulation.place` sets the rest. If no robot can run the job, it sets only the warning.
    robot_id: int | None = None
    start: datetime | None = None
    end: datetime | None = None
    warning: str = ""


class Candidate(NamedTuple):
    """A robot that could run a trigger's jobs, and the periods that would block them there."""

    robot_id: int
    maintenance_periods: list[MaintenancePeriod]


class PossibleStart(NamedTuple):
    """When a job could start on one robot. The earliest start sorts first."""

    at: datetime
    robot_id: int
    maintenance_name: str  # It is empty if no maintenance delays the job.


class Simulation:
    """Keeps track of when each slot becomes free. Call `place` for each job, in the order of their due times."""

    def __init__(self, fleet: Fleet, maintenance_periods: list[MaintenancePeriod], until: datetime) -> None:
        """The maintenance periods must be sorted by their start."""
        self.fleet = fleet
        self.maintenance_periods = maintenance_periods
        self.until = until
        self.durations_by_process = _median_durations()
        # For each robot, this has the time at which each of its slots becomes free.
        self.free_times_by_robot = {robot_id: [fleet.now] * load.robot.slots for robot_id, load in fleet.loads.items()}
        self.job_ends_by_trigger: dict[int, list[datetime]] = defaultdict(list)
        self.candidates_by_trigger: dict[int, list[Candidate]] = {}
        self._occupy_slots_of_running_jobs()

    def place(self, job: PredictedJob) -> None:
        """Gives the job to the robot that can start it first."""
        trigger = job.trigger
        process = trigger.process
        assert process
        candidates = self._candidates(trigger)
        if not candidates:
            job.warning = "No robot can run it."
            return

        ready_at = self._ready_at(job)
        start = min(
            self._possible_start(candidate, job.due, ready_at, is_blocking=process.blocking) for candidate in candidates
        )
        end = start.at + self._usual_duration(process.pk)
        deadline = _earliest_deadline(job)
        hits_deadline = False
        if deadline and end > deadline:
            hits_deadline = True
            end = max(start.at, deadline)

        job.robot_id = start.robot_id
        job.start = start.at
        job.end = end
        job.warning = self._warning(job, start, hits_deadline=hits_deadline)
        self._occupy(start.robot_id, end, is_blocking=process.blocking)
        self.job_ends_by_trigger[trigger.pk].append(end)

    def _usual_duration(self, process_id: int | None) -> timedelta:
        return self.durations_by_process.get(process_id, DEFAULT_DURATION)

    def _occupy_slots_of_running_jobs(self) -> None:
        running_jobs = Job.objects.filter(status=Status.RUNNING)
        for robot_id, process_id, started_at in running_jobs.values_list("robot", "process", "started_at"):
            if started_at and self.free_times_by_robot.get(robot_id):
                expected_end = started_at + self._usual_duration(process_id)
                self._occupy(robot_id, max(self.fleet.now, expected_end), is_blocking=False)

    def _occupy(self, robot_id: int, end: datetime, *, is_blocking: bool) -> None:
        """Marks the robot's first free slot as busy until `end`. A blocking job takes all the slots."""
        free_times = self.free_times_by_robot[robot_id]
        if is_blocking:
            self.free_times_by_robot[robot_id] = [end] * len(free_times)
        else:
            first_free_slot = free_times.index(min(free_times))
            free_times[first_free_slot] = end

    def _candidates(self, trigger: ScheduleTrigger) -> list[Candidate]:
        if trigger.pk not in self.candidates_by_trigger:
            self.candidates_by_trigger[trigger.pk] = self._find_candidates(trigger.placement())
        return self.candidates_by_trigger[trigger.pk]

    def _find_candidates(self, placement: Job) -> list[Candidate]:
        fleet = self.fleet
        suitable = [load for load in fleet.targets(placement) if not fleet.why_unsuitable(load, placement)]
        # Offline robots count only if none is online. Otherwise they would hide how busy the others will be.
        online = [load for load in suitable if load.state.is_online]
        candidates = []
        for load in online or suitable:
            periods = []
            for period in self.maintenance_periods:
                if period.covers_job(placement) or fleet.is_covered_by(period, load, placement):
                    periods.append(period)
            candidates.append(Candidate(load.robot.pk, periods))
        return candidates

    def _ready_at(self, job: PredictedJob) -> datetime:
        """Returns when the job is due and its trigger's `max_concurrent` lets it start."""
        max_concurrent = job.trigger.max_concurrent
        earlier_ends = self.job_ends_by_trigger[job.trigger.pk]
        if 0 < max_concurrent <= len(earlier_ends):
            return max(job.due, earlier_ends[-max_concurrent])
        return job.due

    def _possible_start(
        self, candidate: Candidate, due: datetime, ready_at: datetime, *, is_blocking: bool
    ) -> PossibleStart:
        free_times = self.free_times_by_robot[candidate.robot_id]
        robot_free_at = max(free_times) if is_blocking else min(free_times)
        start = max(ready_at, robot_free_at)
        for period in candidate.maintenance_periods:
            if period.starts_at <= start < self._end_of(period):
                start = self._end_of(period)

        # Any period between the due time and the start is named as the cause. So it is also named
        # for a job that waits behind other jobs which the period has delayed.
        for period in candidate.maintenance_periods:
            if period.starts_at <= start and due < self._end_of(period):
                return PossibleStart(start, candidate.robot_id, period.name)
        return PossibleStart(start, candidate.robot_id, "")

    def _end_of(self, period: MaintenancePeriod) -> datetime:
        return period.ends_at or self.until

    def _warning(self, job: PredictedJob, start: PossibleStart, *, hits_deadline: bool) -> str:
        sentences = []
        if start.maintenance_name:
            sentences.append(f"It will be delayed by the maintenance {start.maintenance_name}.")
        if hits_deadline:
            sentences.append("It will hit its deadline.")
        if sentences:
            return " ".join(sentences)
        if start.at - job.due > MAX_WAIT_WITHOUT_WARNING:
            return "It will queue behind other jobs."
        if not self.fleet.loads[start.robot_id].state.is_online:
            return "Every robot that can run it is offline now."
        return ""


def _median_durations() -> dict[int | None, timedelta]:
    """Returns the median duration of each process's recent successful jobs."""
    seconds_by_process: dict[int | None, list[float]] = defaultdict(list)
    rows = Job.objects.order_by("-pk").values_list("status", "process", "started_at", "finished_at")
    for status, process_id, started_at, finished_at in rows[:MAX_JOBS_FOR_DURATIONS]:
        if status == Status.SUCCEEDED and started_at and finished_at:
            seconds_by_process[process_id].append((finished_at - started_at).total_seconds())
    return {process_id: timedelta(seconds=median(seconds)) for process_id, seconds in seconds_by_process.items()}


def _earliest_deadline(job: PredictedJob) -> datetime | None:
    trigger = job.trigger
    stop_at = trigger.deadline(job.due, trigger.stop_after, trigger.stop_at)
    interrupt_at = trigger.deadline(job.due, trigger.interrupt_after, trigger.interrupt_at)
    return min((deadline for deadline in (stop_at, interrupt_at) if deadline), default=None)
