"""Repeats of failed and lost jobs. A job's events always point at the job that now stands for them."""

from django.utils import timezone

from robots import lifecycle
from robots.models import Job, Status

# Without a limit, a script that crashes its robot would be repeated for ever.
MAX_REPEATS_WHEN_LOST = 3


def create_repeat(job: Job) -> Job | None:
    """Creates the next attempt of a job that has just ended, if it is to have one."""
    now = timezone.now()
    is_past_deadline = any(deadline <= now for deadline in (job.stop_at, job.interrupt_at) if deadline)
    was_asked_to_end = job.stop_requested_at or job.interrupt_requested_at
    if job.repeats >= _allowed_repeats(job) or is_past_deadline or was_asked_to_end:
        return None
    repeat = job.build_repeat()
    repeat.save()
    _move_events(job, repeat)
    return repeat


def withdraw_repeat(job: Job) -> Job | None:
    """Cancels the repeat of a job that was not lost after all. Returns the repeat if it is too late to cancel it."""
    for repeat in job.successors.exclude(status=Status.CANCELLED):
        reason = f"Job {job.pk}, which it was to repeat, was not lost after all."
        if not lifecycle.move(repeat, Status.CANCELLED, reason=reason, finished_at=timezone.now()):
            return repeat
        _move_events(repeat, job)
    return None


def revive(job: Job) -> None:
    """The robot of a lost job reports that the job is still running."""
    if lifecycle.move(job, Status.RUNNING, reason="", finished_at=None, heard_at=timezone.now()):
        withdraw_repeat(job)


def revive_unstarted(job: Job) -> None:
    """The robot never got the answer to its claim, and asks again. The job may start, unless its repeat has."""
    if not job.interrupt_requested_at and not withdraw_repeat(job):
        revive(job)


def _allowed_repeats(job: Job) -> int:
    if job.status == Status.FAILED and not job.could_not_start:
        return job.retries
    if job.status == Status.LOST and job.safe_to_repeat:
        return job.retries + MAX_REPEATS_WHEN_LOST
    return 0


def _move_events(old: Job, new: Job) -> None:
    if old.origin:
        old.events.update(job=new)
