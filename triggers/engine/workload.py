"""Reads what the admission checks need to know about jobs and robots, for many triggers at once."""

from collections import Counter
from collections.abc import Iterable

from robots.fleet import Fleet
from robots.load import RobotLoad
from robots.models import Job, Status
from triggers.engine.admission import Context
from triggers.engine.models import Trigger, WhenBusy
from triggers.engine.sources import source_of


class Workload:
    """The pending and running jobs, including those that this evaluation has not saved yet."""

    def __init__(self, fleet: Fleet, triggers: Iterable[Trigger]) -> None:
        self.fleet = fleet
        self.new_jobs: list[Job] = []
        self._pending: Counter[str] = Counter()
        self._active: Counter[str] = Counter()
        origins = [trigger.origin for trigger in triggers]
        for origin, status, count in fleet.count_active_jobs(origins):
            self._active[origin] += count
            if status == Status.PENDING:
                self._pending[origin] += count

    def add(self, job: Job) -> None:
        self.new_jobs.append(job)
        self._pending[job.origin] += 1
        self._active[job.origin] += 1

    def active_jobs(self, trigger: Trigger) -> int:
        return self._active[trigger.origin]

    def context_for(self, trigger: Trigger, job: Job | None) -> Context:
        """`job` is the job that the trigger would create. It is None for a trigger that fills a queue."""
        source = source_of(trigger)
        if job is None:
            notices = (period.notice for period in self.fleet.maintenance_periods if period.is_whole_server)
            return Context(maintenance=next(notices, ""), source_blocks=source.why_blocked(trigger, 0))
        period = self.fleet.maintenance_for(job)
        # A job that no robot could ever run is created all the same, so that it fails with its reason.
        needs_free_robot = trigger.when_busy in {WhenBusy.WAIT, WhenBusy.SKIP} and not self.fleet.why_cannot_start(job)
        return Context(
            pending_jobs=self._pending[trigger.origin],
            maintenance=period.notice_for(job.folder_id) if period else "",
            parallel_job=self.fleet.why_parallel(job, self._all_jobs()) if trigger.no_parallel else "",
            no_free_robot=self.fleet.why_no_robot(job) if needs_free_robot else "",
            source_blocks=source.why_blocked(trigger, self.active_jobs(trigger)),
        )

    def least_loaded_robot(self, job: Job) -> RobotLoad | None:
        pending = Counter(other.robot_id for other in self._all_jobs() if other.status == Status.PENDING)
        suitable = [load for load in self.fleet.targets(job) if not self.fleet.why_unsuitable(load, job)]

        def rank(load: RobotLoad) -> tuple[bool, int]:
            # An unavailable robot comes last, or the job would wait for it while the others become free.
            return bool(self.fleet.why_unavailable(load, job)), pending[load.robot.pk]

        return min(suitable, key=rank, default=None)

    def _all_jobs(self) -> list[Job]:
        return self.fleet.unfinished_jobs + self.new_jobs
