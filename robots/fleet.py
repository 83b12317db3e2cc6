"""Which robot may run a job, and if none may, why. The dispatcher and every explanation ask here."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

from django.conf import settings
from django.db.models import Q, QuerySet, prefetch_related_objects
from django.utils import timezone
from django.utils.module_loading import import_string

from orchestrator.access.models import Folder
from orchestrator.text.words import pluralize
from robots.models import Job, MaintenancePeriod, Robot, RobotState, Status

# How long a robot that let an offer pass is asked last.
DOUBT = timedelta(seconds=30)
MAX_NAMED = 4


@dataclass
class RobotLoad:
    robot: Robot
    state: RobotState
    taken: int = 0  # slots that run a job or have been offered one
    runs_alone: bool = False
    kept_for_blocking_job: bool = False

    @property
    def takes_work(self) -> bool:
        state = self.state
        return self.robot.enabled and state.is_online and state.is_listening and not state.is_leaving

    @property
    def has_room(self) -> bool:
        is_spoken_for = self.runs_alone or self.kept_for_blocking_job
        return self.taken < self.robot.slots and not is_spoken_for and self.takes_work


def _robots() -> QuerySet[Robot]:
    return Robot.objects.select_related("state").order_by("pk")


def _holding_a_slot() -> QuerySet[Job]:
    jobs = Job.objects.filter(Q(status=Status.RUNNING) | Q(status=Status.PENDING, offered_to__isnull=False))
    return jobs.only("offered_to", "blocking", "origin", "is_test", "folder", "runtime")


def _holds(now: datetime) -> QuerySet[MaintenancePeriod]:
    return MaintenancePeriod.objects.in_force(now)


class Fleet:
    """The robots and their load at one moment. Each part is read when it is first needed."""

    def __init__(self, now: datetime | None = None) -> None:
        self.now = now or timezone.now()
        self.loads = {robot.pk: RobotLoad(robot, robot.state) for robot in _robots()}
        self._by_origin: Counter[tuple[str, bool]] = Counter()
        self._by_runtime: Counter[tuple[int, str]] = Counter()
        self._closed: dict[str, str] = {}
        for job in _holding_a_slot():
            self.occupy(job)

    def occupy(self, job: Job) -> None:
        self._by_origin[job.origin, job.is_test] += 1
        self._by_runtime[job.folder_id, job.runtime] += 1
        if member := self.loads.get(job.offered_to_id or 0):
            member.taken += 1
            member.runs_alone |= job.blocking

    @cached_property
    def maintenance_periods(self) -> list[MaintenancePeriod]:
        prefetch_related_objects(holds := list(_holds(self.now)), "robots")
        return holds

    @cached_property
    def _groups(self) -> dict[int, dict[int, int]]:
        """For each robot, its groups with their folders."""
        groups: dict[int, dict[int, int]] = defaultdict(dict)
        for robot, group, folder in Robot.groups.through.objects.values_list("robot", "group", "group__folder"):
            groups[robot][group] = folder
        return groups

    @cached_property
    def _shares(self) -> set[tuple[int, int]]:
        return set(Robot.shared_with.through.objects.values_list("robot", "folder"))

    @cached_property
    def _runtime_caps(self) -> dict[int, dict[str, int]]:
        caps = Folder.objects.values_list("pk", "runtime_caps")
        return {folder: {name.lower(): cap for name, cap in named.items()} for folder, named in caps}

    def load_opening_hours(self, jobs: Iterable[Job]) -> None:
        """The hours belong to a job's trigger, which this app cannot import, so a setting names their reader."""
        unknown = {job.origin for job in jobs if job.follows_hours} - self._closed.keys()
        if unknown:
            why_closed = import_string(settings.OPENING_HOURS_READER)
            self._closed |= dict.fromkeys(unknown, "") | why_closed(unknown, self.now)

    def in_group(self, group_id: int) -> list[RobotLoad]:
        return [member for member in self.loads.values() if group_id in self._groups[member.robot.pk]]

    def targets(self, job: Job) -> list[RobotLoad]:
        """The robots that the job is meant for, whatever they offer or are doing."""
        if named := [job.robot_id] if job.robot_id else job.target_robots:
            members = [self.loads[robot_id] for robot_id in named if robot_id in self.loads]
        else:
            members = self.in_group(job.target_group) if job.target_group else list(self.loads.values())
        return [member for member in members if self._serves(member.robot, job)]

    def _serves(self, robot: Robot, job: Job) -> bool:
        if robot.folder_id == job.folder_id:
            return True
        # Sharing a group shares its own folder's robots, but not those that others have put in it.
        is_vouched_for = job.target_group and self._groups[robot.pk].get(job.target_group) == robot.folder_id
        return not robot.is_local and bool(is_vouched_for or (robot.pk, job.folder_id) in self._shares)

    def why_cannot_start(self, job: Job) -> str:
        """What no amount of waiting would mend."""
        if job.runtime and not any(job.runtime in member.robot.runtimes for member in self.targets(job)):
            return f"No robot that it may run on offers the runtime {job.runtime}."
        return ""

    def is_covered_by(self, hold: MaintenancePeriod, member: RobotLoad, job: Job | None = None) -> bool:
        return hold.covers_robot(member.robot, set(self._groups[member.robot.pk]), job)

    def maintenance_on(self, member: RobotLoad, job: Job | None = None) -> MaintenancePeriod | None:
        return next((hold for hold in self.maintenance_periods if self.is_covered_by(hold, member, job)), None)

    def maintenance_for(self, job: Job) -> MaintenancePeriod | None:
        """The maintenance that covers the job itself, or every robot that it could run on."""
        if not self.maintenance_periods:
            return None
        capable = [member for member in self.targets(job) if not self.why_unsuitable(member, job)]
        on_robots = [self.maintenance_on(member, job) for member in capable]
        on_job = next((hold for hold in self.maintenance_periods if hold.covers_job(job)), None)
        return on_job or (on_robots[0] if on_robots and all(on_robots) else None)

    def why_origin_blocked(self, job: Job) -> str:
        if job.follows_hours and (closed := self._closed.get(job.origin)):
            return closed
        # A test waits for its turn, but never makes a real run wait.
        running = self._by_origin[job.origin, False] + self._by_origin[job.origin, True] * job.is_test
        if job.origin_cap and running >= job.origin_cap:
            return f"Its trigger already has {pluralize(running, 'running job')}, and allows {job.origin_cap} at once."
        return ""

    def why_placement_blocked(self, job: Job) -> str:
        if hold := self.maintenance_for(job):
            return hold.notice
        cap = self._runtime_caps.get(job.folder_id, {}).get(job.runtime) if job.runtime else None
        if cap is not None and self._by_runtime[job.folder_id, job.runtime] >= cap:
            return f"The folder allows {pluralize(cap, 'job')} of the runtime {job.runtime} at once."
        return ""

    def why_unsuitable(self, member: RobotLoad, job: Job) -> str:
        if job.runtime and job.runtime not in member.robot.runtimes:
            return f"does not offer {job.runtime}"
        if member.robot.is_local and not job.is_trusted:
            return "runs only processes that an administrator last edited"
        return "" if member.robot.enabled else "is disabled"

    def why_unavailable(self, member: RobotLoad, job: Job) -> str:
        """Why the robot would not take the job even if it were idle."""
        if reason := self.why_unsuitable(member, job):
            return reason
        if not member.state.is_online:
            return "is offline"
        if member.state.is_leaving:
            return "is shutting down"
        if not member.state.is_listening:
            return "is not connected to the broker"
        return "is in maintenance" if self.maintenance_on(member, job) else ""

    def why_cannot_take(self, member: RobotLoad, job: Job) -> str:
        if reason := self.why_unavailable(member, job):
            return reason
        if member.runs_alone:
            return "is running a blocking job"
        if member.taken >= member.robot.slots:
            return "is busy"
        if member.kept_for_blocking_job:
            return "is being kept free for a blocking job"
        return "is busy, and this job must run alone" if job.blocking and member.taken else ""

    def free_robot(self, job: Job) -> RobotLoad | None:
        def preference(member: RobotLoad) -> tuple[bool, datetime, float]:
            missed = member.state.missed_offer_at
            in_doubt = missed is not None and self.now - missed < DOUBT
            return in_doubt, missed if missed and in_doubt else self.now, member.taken / member.robot.slots

        return min((m for m in self.targets(job) if not self.why_cannot_take(m, job)), key=preference, default=None)

    def reserve_robot_for(self, job: Job) -> None:
        """Lets one robot run empty for a blocking job, which smaller jobs would otherwise starve."""
        present = [m for m in self.targets(job) if not m.kept_for_blocking_job and not self.why_unavailable(m, job)]
        if member := min(present, key=lambda member: member.taken, default=None):
            member.kept_for_blocking_job = True

    def why_no_robot(self, job: Job) -> str:
        if not (targets := self.targets(job)):
            return "There is no robot that it may run on."
        if self.free_robot(job):
            return ""
        reasons = [f"{member.robot.name} {self.why_cannot_take(member, job)}" for member in targets]
        more = f"; and {len(reasons) - MAX_NAMED} more" if len(reasons) > MAX_NAMED else ""
        return f"No robot is free: {'; '.join(reasons[:MAX_NAMED])}{more}."

    def why_pending(self, job: Job) -> str:
        obstacle = self.why_origin_blocked(job) or self.why_placement_blocked(job) or self.why_no_robot(job)
        return obstacle or "Other jobs are ahead of it."

    def status_of(self, member: RobotLoad) -> str:
        if not member.state.is_online:
            return "offline"
        return "maintenance" if self.maintenance_on(member) else "busy" if member.taken else "online"


def explain_pending(jobs: Iterable[Job]) -> None:
    """Sets `reason` on those that are pending. It is never stored, so it is never out of date."""
    pending = [job for job in jobs if job.status == Status.PENDING]
    for job in pending:
        job.reason = "It has been offered to a robot, which has not taken it yet."
    if stuck := [job for job in pending if not job.offered_to_id]:
        fleet = Fleet()
        fleet.load_opening_hours(stuck)
        for job in stuck:
            job.reason = fleet.why_pending(job)
