"""Every change of a job's status. Each is a conditional UPDATE, so of two that race only one happens."""

from typing import Any

from django.db.models import Value
from django.db.models.functions import Coalesce
from django.utils import timezone

from orchestrator.db.locks import lock_timeout
from orchestrator.incidents import alerts
from robots import origins
from robots.dispatch import ask_to_check_in, dispatch, fleet_lock
from robots.models import Job, Status
from robots.signals import job_ended, job_replaced

RESULTS = {Status.SUCCEEDED, Status.FAILED, Status.STOPPED, Status.INTERRUPTED}
TRANSITIONS: dict[str, set[Status]] = {
    Status.PENDING: {Status.RUNNING, Status.EXPIRED, Status.CANCELLED, Status.FAILED},
    Status.RUNNING: {*RESULTS, Status.LOST},
    Status.LOST: {*RESULTS, Status.RUNNING},
}
# A script that brings its robot down would otherwise be repeated for ever.
REPEATS_WHEN_LOST = 3
SETTINGS = (
    *("folder_id", "origin", "origin_name", "requested_by_id", "requester_name", "is_test", "process_id"),
    *("process_name", "process_spec", "credential_id", "arguments", "retries", "safe_to_repeat", "silent_after"),
    *("priority", "target_robots", "target_group", "runtime", "tags", "blocking", "is_trusted", "origin_cap"),
    *("follows_hours", "stop_at", "interrupt_at", "version"),
)


def move(job: Job, status: Status, *, only_if: dict[str, Any] | None = None, **fields: Any) -> bool:
    """False if the job is no longer as the caller read it."""
    if status not in TRANSITIONS.get(job.status, ()):
        return False
    fields["status"] = status
    if not Job.objects.filter(pk=job.pk, status=job.status, **only_if or {}).update(**fields):
        return False
    for name, value in fields.items():
        setattr(job, name, value)
    return True


def end(job: Job, status: Status, reason: str = "", **fields: Any) -> bool:
    """Call it under the fleet's lock, and dispatch afterwards."""
    fields.setdefault("finished_at", timezone.now())
    if not move(job, status, reason=reason, **fields):
        return False
    successor = _withdraw_repeat(job) if job.safe_to_repeat else None
    successor = successor or _repeat(job)
    if not successor:
        _alert(job)
    job_ended.send(Job, job=job, successor=successor)
    return True


def revive(job: Job) -> None:
    """Its robot says that a lost job is running after all."""
    if move(job, Status.RUNNING, reason="", finished_at=None, heard_at=timezone.now()):
        _withdraw_repeat(job)


def revive_unstarted(job: Job) -> None:
    """The answer to its claim never arrived. It may start now, unless its repeat has."""
    if not job.interrupt_requested_at and not _withdraw_repeat(job):
        revive(job)


def _withdraw_repeat(job: Job) -> Job | None:
    """Returns the repeat of a lost job that has turned up, if it is too late to withdraw it."""
    for repeat in job.successors.exclude(status=Status.CANCELLED):
        reason = f"Job {job.pk}, which it was to repeat, was not lost after all."
        if not move(repeat, Status.CANCELLED, reason=reason, finished_at=timezone.now()):
            return repeat
        job_replaced.send(Job, old=repeat, new=job)
    return None


def _repeat(job: Job) -> Job | None:
    allowed = 0
    if job.status == Status.FAILED and not job.could_not_start:
        allowed = job.retries
    elif job.status == Status.LOST and job.safe_to_repeat:
        allowed = job.retries + REPEATS_WHEN_LOST
    is_late = any(deadline and deadline <= timezone.now() for deadline in (job.stop_at, job.interrupt_at))
    if job.repeats >= allowed or is_late or job.stop_requested_at or job.interrupt_requested_at:
        return None
    repeat = Job(previous=job, repeats=job.repeats + 1, **{name: getattr(job, name) for name in SETTINGS})
    repeat.expire_at = job.expire_at and repeat.created_at + (job.expire_at - job.created_at)
    repeat.set_placement_key()
    repeat.save()
    job_replaced.send(Job, old=job, new=repeat)
    return repeat


def alert_key(origin: str, process_id: int | None = None) -> str:
    return f"job:{origin or f'process:{process_id}'}"


def _alert(job: Job) -> None:
    key = alert_key(job.origin, job.process_id)
    if job.status == Status.EXPIRED and job.repeats and job.previous:  # which kept quiet for its repeat
        job = job.previous
    if job.status in {Status.SUCCEEDED, Status.STOPPED}:
        alerts.ended(key)
    elif job.status in {Status.FAILED, Status.LOST}:
        what = "could not start" if job.could_not_start else "is lost" if job.status == Status.LOST else "failed"
        alerts.started(
            key,
            job.folder_id,
            f"A job of {job.origin_name or job.process_name} {what}",
            "\n\n".join(filter(None, [f"{job}. {job.reason}", job.last_lines])),
            link=job.get_absolute_url(),
            notify=origins.provider.channels_of(job.origin),
        )


def request_end(job: Job, by: str, *, interrupt: bool) -> bool:
    """Cancels a pending job, and passes the request on to a running one's robot. False if it has ended."""
    with fleet_lock(), lock_timeout():
        job.refresh_from_db()
        if end(job, Status.CANCELLED, f"Cancelled by {by}."):
            dispatch()
            return True
        # A lost job too: its robot may yet come back with it.
        field = "interrupt_requested_at" if interrupt else "stop_requested_at"
        reason = f"{'Interrupted' if interrupt else 'Asked to stop'} by {by}."
        started = Job.objects.filter(pk=job.pk, status__in=[Status.RUNNING, Status.LOST])
        was_asked = bool(started.update(**{field: Coalesce(field, Value(timezone.now()))}))
        started.filter(status=Status.RUNNING).update(reason=reason)
        job.refresh_from_db()
        if was_asked and job.robot_id:
            ask_to_check_in(job.robot_id)
        return was_asked
