"""What the forecast says about one job."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from statistics import median

from robots.models import Job, MaintenancePeriod, Status
from triggers.engine.events import Event

DEFAULT_DURATION = timedelta(minutes=1)  # It is used for a process that has never succeeded.
MIN_DURATION = timedelta(seconds=1)
MAX_JOBS_FOR_DURATION = 20
MAX_WAIT_WITHOUT_WARNING = timedelta(minutes=1)


@dataclass
class Obstacles:
    """What keeps a job from starting. The dictionaries serve as sets that keep their order."""

    jobs: "dict[Prediction, None]" = field(default_factory=dict)
    periods: list[MaintenancePeriod] = field(default_factory=list)
    reasons: dict[str, None] = field(default_factory=dict)  # A sentence for each obstacle of another kind.

    def add(self, other: "Obstacles") -> None:
        self.jobs |= other.jobs
        self.periods += [period for period in other.periods if period not in self.periods]
        self.reasons |= other.reasons


@dataclass(eq=False)
class Prediction:
    """A firing or a job that already exists, and what becomes of it. Nothing here is ever saved."""

    due: datetime
    # Until a firing is admitted, this is the job that it would get.
    job: Job
    event: Event | None = None
    # The job's status, or the event's outcome as long as there is no job.
    status: str = Status.PENDING
    start: datetime | None = None
    # When the job ends or expires, or the firing is skipped. For a running job it is the expected end.
    end: datetime | None = None
    # The status that a running job gets at its end.
    final_status: Status = Status.SUCCEEDED
    stopped_by: MaintenancePeriod | None = None
    skip_reason: str = ""
    obstacles: Obstacles = field(default_factory=Obstacles)

    @property
    def name(self) -> str:
        return self.job.origin_name or self.job.process_name

    @property
    def wait(self) -> timedelta | None:
        """None if it is still waiting when the forecast ends."""
        waits_until = self.start or self.end
        return waits_until - self.due if waits_until else None

    @property
    def has_problem(self) -> bool:
        if self.start is None or self.final_status != Status.SUCCEEDED:
            return True
        return self.start - self.due > MAX_WAIT_WITHOUT_WARNING


class UsualDurations(dict[int | None, timedelta]):
    """Maps a process's id to the median duration of its latest successful jobs. Each is read on first use."""

    def __missing__(self, process_id: int | None) -> timedelta:
        jobs = Job.objects.filter(process=process_id, status=Status.SUCCEEDED).order_by("-pk")
        times = jobs.values_list("started_at", "finished_at")[:MAX_JOBS_FOR_DURATION]
        seconds = [(end - start).total_seconds() for start, end in times if start and end]
        duration = timedelta(seconds=round(median(seconds))) if seconds else DEFAULT_DURATION
        self[process_id] = max(duration, MIN_DURATION)
        return self[process_id]
