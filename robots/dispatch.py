"""Offers each free slot the job of highest priority, and then the oldest, that may run in it."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from datetime import datetime, timedelta
from functools import partial

from django.db import transaction
from django.utils import timezone

from orchestrator.celery import wake
from orchestrator.db.locks import exclusive
from robots.fleet import Fleet
from robots.models import Job, RobotState, Status
from worker.protocol.broker import CHECK_IN_TASK, RUN_JOB_TASK

PAGE = 20
GROUP_OFFER_TIMEOUT = timedelta(seconds=1)
OFFER_TIMEOUT = timedelta(seconds=3)


def fleet_lock() -> AbstractContextManager[None]:
    """Held for each decision to create or start a job, since caps span triggers, folders and robots."""
    return exclusive("fleet")


def robot_queue(robot_id: int) -> str:
    return f"robot.{robot_id}"


def group_queue(group_id: int) -> str:
    return f"group.{group_id}"


def seconds_until(deadline: datetime | None) -> float | None:
    return max(0.0, (deadline - timezone.now()).total_seconds()) if deadline else None


def send_offer(job: Job) -> None:
    assert job.offered_to_id
    queue = (
        group_queue(job.target_group) if job.target_group and job.offered_to_group else robot_queue(job.offered_to_id)
    )
    limits = {"soft_time_limit": seconds_until(job.stop_at), "time_limit": seconds_until(job.interrupt_at)}
    transaction.on_commit(partial(wake, RUN_JOB_TASK, job.pk, queue=queue, shadow=job.process_name, **limits))


def ask_to_check_in(robot_id: int) -> None:
    """Spares the wait for the robot's next heartbeat."""
    transaction.on_commit(partial(wake, CHECK_IN_TASK, queue=robot_queue(robot_id)))


class Dispatcher:
    """Lives for one transaction under the fleet's lock."""

    def __init__(self, now: datetime | None = None) -> None:
        self.fleet = Fleet(now)
        self._stuck_lanes: set[str] = set()
        self._stuck_origins: set[str] = set()

    def offer_pending(self) -> None:
        for job in self._pending_in_turn():
            if self.reserve_slot(job):
                offer = {name: getattr(job, name) for name in ("offered_to_id", "offered_at", "offered_to_group")}
                Job.objects.filter(pk=job.pk, status=Status.PENDING).update(**offer)
                send_offer(job)

    def _pending_in_turn(self) -> Iterator[Job]:
        """Passes over what is known to be stuck, so that a long line for one robot costs the others nothing."""
        seen: set[int] = set()
        while self._has_room():
            waiting = Job.objects.filter(status=Status.PENDING, offered_to=None).order_by("-priority", "pk")
            for stuck in (
                {"pk__in": seen},
                {"placement_key__in": self._stuck_lanes},
                {"origin__in": self._stuck_origins},
            ):
                waiting = waiting.exclude(**stuck) if any(stuck.values()) else waiting
            size = PAGE + len(seen)
            jobs = list(waiting.defer("process_spec", "arguments")[:size])
            self.fleet.load_opening_hours(jobs)
            for job in jobs:
                if not self._has_room():
                    return
                seen.add(job.pk)
                yield job
            if len(jobs) < size:
                return

    def _has_room(self) -> bool:
        return any(member.has_room for member in self.fleet.loads.values())

    def reserve_slot(self, job: Job) -> bool:
        """Sets a slot aside for the job, if it may start now. The caller saves it and sends the offer."""
        fleet = self.fleet
        job.set_placement_key()
        if job.placement_key in self._stuck_lanes or (job.start_by and job.start_by <= fleet.now):
            return False
        if fleet.why_origin_blocked(job):
            self._stuck_origins.update([] if job.is_test else [job.origin])
            return False
        is_held = fleet.why_placement_blocked(job)
        if is_held or not (member := fleet.free_robot(job)):
            self._stuck_lanes.add(job.placement_key)
            if job.blocking and not is_held:
                fleet.reserve_robot_for(job)
            return False
        job.offered_to_id, job.offered_at = member.robot.pk, timezone.now()
        job.offered_to_group = self._suits_whole_group(job)
        fleet.occupy(job)
        return True

    def _suits_whole_group(self, job: Job) -> bool:
        """Any robot of a group may get a message from its queue, and a busy one would only have to refuse."""
        if not job.target_group or job.robot_id:
            return False
        listening = [member for member in self.fleet.in_group(job.target_group) if member.state.is_online]
        fitting = [member for member in self.fleet.targets(job) if not self.fleet.why_cannot_take(member, job)]
        return len(listening) == len(fitting)

    def create(self, jobs: Sequence[Job]) -> None:
        """Saves jobs that have been through `seat`."""
        Job.objects.bulk_create(jobs)
        for job in jobs:
            if job.offered_to_id:
                send_offer(job)

    def submit(self, job: Job) -> None:
        """Saves one new job behind those that are pending, and offers it if it can start now."""
        self.offer_pending()
        self.reserve_slot(job)
        self.create([job])


def dispatch() -> None:
    with fleet_lock():
        Dispatcher().offer_pending()


def renew_offers() -> None:
    now = timezone.now()
    offered = Job.objects.filter(status=Status.PENDING, offered_at__lt=now - GROUP_OFFER_TIMEOUT)
    if not offered.exists():
        return
    with fleet_lock():
        for job in offered.filter(offered_to_group=True, offered_to__isnull=False):
            job.offered_to_group = False
            offered.filter(pk=job.pk).update(offered_to_group=False, offered_at=now)
            send_offer(job)
        lapsed = offered.filter(offered_at__lt=now - OFFER_TIMEOUT)
        RobotState.objects.filter(robot__in=lapsed.values("offered_to")).update(missed_offer_at=now)
        Job.objects.withdraw_offers(offered_at__lt=now - OFFER_TIMEOUT)
