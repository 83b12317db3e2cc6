"""Reads what the gates need to know of the fleet, for many triggers at once."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property

from django.db.models import Count

from robots.fleet import Fleet, RobotLoad
from robots.models import ACTIVE, Job, Status
from triggers.engine.admission import Situation
from triggers.engine.models import Trigger, WhenBusy


class Load:
    def __init__(self, fleet: Fleet, triggers: Iterable[Trigger]) -> None:
        self.fleet = fleet
        self.new_jobs: list[Job] = []  # not saved yet
        self._pending: Counter[str] = Counter()
        self._active: Counter[str] = Counter()
        jobs = Job.objects.filter(status__in=ACTIVE, is_test=False, origin__in=[each.origin for each in triggers])
        for origin, status, count in jobs.values_list("origin", "status").annotate(Count("pk")):
            self._active[origin] += count
            self._pending[origin] += count * (status == Status.PENDING)

    def add(self, job: Job) -> None:
        self.new_jobs.append(job)
        self._pending[job.origin] += 1
        self._active[job.origin] += 1

    def active_jobs(self, trigger: Trigger) -> int:
        return self._active[trigger.origin]

    def situation(self, trigger: Trigger, job: Job | None) -> Situation:
        """`job` is the one that it would create. A trigger that fills a queue has none, and needs no robot."""
        if job is None:
            notices = (hold.notice for hold in self.fleet.holds if hold.is_whole_server)
            return Situation(maintenance=next(notices, ""), source_waits=trigger.source.why_wait(trigger, 0))
        hold = self.fleet.maintenance_for(job)
        asks_for_robot = trigger.when_busy in {WhenBusy.WAIT, WhenBusy.SKIP} and not self.fleet.why_unstartable(job)
        return Situation(
            pending_jobs=self._pending[trigger.origin],
            maintenance=hold.notice if hold else "",
            parallel_job=self._parallel_job(job) if trigger.no_parallel else "",
            no_free_robot=self.fleet.why_no_robot(job) if asks_for_robot else "",
            source_waits=trigger.source.why_wait(trigger, self.active_jobs(trigger)),
        )

    @cached_property
    def _stored_jobs(self) -> list[Job]:
        columns = ("status", "process", "folder", "robot", "target_robots", "target_group")
        return list(Job.objects.filter(status__in=ACTIVE).only(*columns))

    def _parallel_job(self, job: Job) -> str:
        mine = {member.robot.pk for member in self.fleet.targets(job)}
        for other in (*self._stored_jobs, *self.new_jobs):
            if other.process_id == job.process_id:
                theirs = {member.robot.pk for member in self.fleet.targets(other)}
                if mine & theirs or not (mine or theirs):
                    which = f"Job {other.pk}" if other.pk else "Another job"
                    return f"{which} of the process {job.process_name} is {other.status}, and none may run beside it."
        return ""

    def least_loaded(self, job: Job) -> RobotLoad | None:
        pending = Counter(
            each.robot_id for each in (*self._stored_jobs, *self.new_jobs) if each.status == Status.PENDING
        )
        capable = [member for member in self.fleet.targets(job) if not self.fleet.why_never(member, job)]
        # A robot that is away would sit on the job while the others come free.
        return min(capable, key=lambda m: (bool(self.fleet.why_away(m, job)), pending[m.robot.pk]), default=None)
