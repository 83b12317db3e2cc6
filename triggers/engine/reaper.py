"""Each second: sends again what was not claimed, and ends what is overdue or has gone silent."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial

from django.conf import settings
from django.db.models import F, Min, Q
from django.utils import timezone

from orchestrator.celery import run_each
from orchestrator.db.locks import LockTimeout, lock_timeout
from orchestrator.incidents import alerts
from orchestrator.services.heartbeat import ServiceHeartbeat
from orchestrator.times.notation import format_duration
from robots import lifecycle, origins
from robots.dispatch import dispatch, fleet_lock, send_offer
from robots.fleet import Fleet, explain_pending
from robots.models import Job, MaintenancePeriod, Robot, RobotState, Status
from robots.models.maintenance import RunningJobs

GROUP_OFFER_LASTS = timedelta(seconds=1)
OFFER_LASTS = timedelta(seconds=3)
AT_ONCE = 200


def sweep() -> None:
    run_each([expire_pending, mark_lost, enforce_maintenance, renew_offers, dispatch])


def _end_each(jobs: Iterable[Job], status: Status, reason: Callable[[Job], str], **fields: object) -> None:
    """At a trigger that is being saved, it leaves triggers' jobs to the next sweep."""
    is_busy = False

    def end(job: Job) -> None:
        nonlocal is_busy
        try:
            with fleet_lock(), lock_timeout():
                lifecycle.end(job, status, reason(job), **fields)
        except LockTimeout:
            is_busy = True

    run_each(partial(end, job) for job in jobs if not (is_busy and job.origin))


def expire_pending() -> None:
    now = timezone.now()
    is_late = Q(expire_at__lte=now) | Q(stop_at__lte=now) | Q(interrupt_at__lte=now)
    jobs = list(Job.objects.filter(is_late, status=Status.PENDING)[:AT_ONCE])
    explain_pending(jobs)
    _end_each(jobs, Status.EXPIRED, lambda job: f"It was still pending at its deadline. {job.reason}")


def fail_unstartable() -> None:
    """Those whose runtime has been taken away since they were created."""
    lanes = Job.objects.filter(status=Status.PENDING, offered_to=None).exclude(runtime="").values("placement_key")
    if samples := list(Job.objects.filter(pk__in=lanes.annotate(first=Min("pk")).values("first"))):
        fleet = Fleet()
        for lane, problem in (
            (job.placement_key, problem) for job in samples if (problem := fleet.why_unstartable(job))
        ):
            with suppress(LockTimeout), fleet_lock(), lock_timeout():
                for job in Job.objects.filter(status=Status.PENDING, placement_key=lane)[:AT_ONCE]:
                    lifecycle.end(job, Status.FAILED, problem, could_not_start=True)


def silent_since() -> datetime | None:
    """Whoever was last heard before this has been silent for too long, while the server was listening."""
    for pulse in ServiceHeartbeat.objects.filter(service=ServiceHeartbeat.WEB):
        if pulse.since < pulse.at - settings.LOST_AFTER:
            return pulse.at - settings.LOST_AFTER
    return None


def mark_lost() -> None:
    if cutoff := silent_since():
        jobs = Job.objects.filter(status=Status.RUNNING, heard_at__lt=cutoff)[:AT_ONCE]
        reason = f"has said nothing of it for {format_duration(settings.LOST_AFTER)}. It may still be running."
        _end_each(jobs, Status.LOST, lambda job: f"Robot {job.robot_name} {reason}", only_if={"heard_at__lt": cutoff})


def renew_offers() -> None:
    now = timezone.now()
    offered = Job.objects.filter(status=Status.PENDING, offered_at__lt=now - GROUP_OFFER_LASTS)
    if not offered.exists():
        return
    with fleet_lock():
        for job in offered.filter(offered_to_group=True, offered_to__isnull=False):
            job.offered_to_group = False
            offered.filter(pk=job.pk).update(offered_to_group=False, offered_at=now)
            send_offer(job)
        lapsed = offered.filter(offered_at__lt=now - OFFER_LASTS)
        RobotState.objects.filter(robot__in=lapsed.values("offered_to")).update(missed_offer_at=now)
        Job.objects.withdraw_offers(offered_at__lt=now - OFFER_LASTS)


def enforce_maintenance() -> None:
    for hold in MaintenancePeriod.objects.in_force(timezone.now()).exclude(running_jobs=RunningJobs.FINISH):
        interrupt = hold.running_jobs == RunningJobs.INTERRUPT
        unasked = Q(interrupt_requested_at=None) & (Q() if interrupt else Q(stop_requested_at=None))
        for job in Job.objects.filter(unasked, status=Status.RUNNING, robot__isnull=False).select_related("robot"):
            assert job.robot
            groups = set(job.robot.groups.values_list("pk", flat=True))
            if hold.covers_job(job) or hold.covers_robot(job.robot, groups, job):
                lifecycle.request_end(job, f"maintenance ({hold.name})", interrupt=interrupt)


def watch_robots() -> None:
    cutoff, alerted = silent_since(), alerts.open_keys("robot:")
    for robot in Robot.objects.filter(enabled=True).select_related("state"):
        key, heard = f"robot:{robot.pk}", robot.state.last_heartbeat
        if key in alerted and robot.state.is_online:
            alerts.ended(key)
        elif key not in alerted and cutoff and heard and heard < cutoff:
            detail = f"It was last heard from at {timezone.localtime(heard):%Y-%m-%d %H:%M:%S %Z}."
            alerts.started(
                key, robot.folder_id, f"Robot {robot.name} is offline", detail, link=robot.get_absolute_url()
            )
        alerted.discard(key)
    if alerted:
        alerts.forget(*alerted)


def watch_silent_jobs() -> None:
    silent = Job.objects.filter(status=Status.RUNNING, active_at__lt=timezone.now() - F("silent_after"))
    by_key, alerted = {f"silent:{job.pk}": job for job in silent}, alerts.open_keys("silent:")
    for key in by_key.keys() - alerted:
        job = by_key[key]
        assert job.silent_after
        title = f"Job {job.pk} of {job.process_name} has been silent for {format_duration(job.silent_after)}"
        notify = origins.provider.channels_of(job.origin)
        alerts.started(key, job.folder_id, title, link=job.get_absolute_url(), notify=notify)
    if over := alerted - by_key.keys():
        alerts.ended(*over)
