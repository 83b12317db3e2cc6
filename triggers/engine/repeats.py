"""Repeats of failed and lost jobs. A job's events always point at the job that now stands for them."""

from collections.abc import Iterator

from django.utils import timezone

from queues.job_items import move_items
from robots import lifecycle
from robots.models import Job, Status
from triggers.engine import job_incidents
from triggers.engine.events import JOB_CREATED, Event, EventQuerySet, Outcome
from worker.protocol.jobs import is_disk_error

# Without a limit, a script that crashes its robot would be repeated for ever.
MAX_REPEATS_WHEN_LOST = 3
# The same holds for a job that is too large for every robot's disk.
MAX_REPEATS_AFTER_DISK_ERROR = 3


def create_repeat(job: Job) -> Job | None:
    """Creates the next attempt of a job that has just ended, if it is to have one."""
    now = timezone.now()
    is_past_deadline = any(deadline <= now for deadline in (job.stop_at, job.interrupt_at) if deadline)
    was_asked_to_end = job.stop_requested_at or job.interrupt_requested_at
    needs_other_robot = 0 < _disk_errors_in_a_row(job) <= MAX_REPEATS_AFTER_DISK_ERROR
    is_allowed = needs_other_robot or job.repeats < _allowed_repeats(job)
    if not is_allowed or is_past_deadline or was_asked_to_end:
        return None
    repeat = job.build_repeat()
    if needs_other_robot:
        # The script has not run, so the repeat simply takes this job's place.
        repeat.repeats = job.repeats
        repeat.is_manual_repeat = job.is_manual_repeat
    repeat.save()
    if needs_other_robot:
        move_items([job], repeat)
    if job.origin:
        job.events.update(job=repeat)
    return repeat


def repeat_after_true_result(job: Job) -> Job | None:
    """The robot of a lost job has reported its result. Returns the repeat that still stands for the work, if any."""
    repeat = job.next_attempt()
    if repeat is None:
        return None
    # A person who has asked for a repeat still wants it, unless the work turns out to be done.
    is_still_wanted = job.status == Status.LOST or (repeat.is_manual_repeat and job.status != Status.SUCCEEDED)
    if not is_still_wanted and not _withdraw_repeats(job):
        return None
    started = _first_started_repeat(job)
    if started and started.started_at and job.finished_at and not job.safe_to_repeat:
        did_overlap = job.status != Status.LOST and started.started_at < job.finished_at
        if job.ended_cleanly or did_overlap:
            job_incidents.report_ran_twice(job, started)
    return repeat


def revive(job: Job) -> None:
    """The robot of a lost job reports that the job is still running."""
    job.refresh_from_db()
    if not lifecycle.move(job, Status.RUNNING, reason="", finished_at=None, heard_at=timezone.now()):
        return
    started = _withdraw_repeats(job)
    if started is None:
        job_incidents.report_revived(job)
    elif not job.safe_to_repeat:
        job_incidents.report_ran_twice(job, started)


def revive_unstarted(job: Job) -> None:
    """The robot never got the answer to its claim, and asks again. The job may start, unless its repeat has."""
    if not job.interrupt_requested_at and not _withdraw_repeats(job):
        revive(job)


def _later_attempts(job: Job) -> Iterator[Job]:
    attempt = job.next_attempt()
    while attempt:
        yield attempt
        attempt = attempt.next_attempt()


def _first_started_repeat(job: Job) -> Job | None:
    return next((attempt for attempt in _later_attempts(job) if attempt.started_at), None)


def _withdraw_repeats(job: Job) -> Job | None:
    """Gives a job that was not lost after all its work back. Returns the repeat that has started, if it is too late."""
    attempts = list(_later_attempts(job))
    for attempt in attempts:
        if attempt.started_at:
            return attempt
        reason = f"Job {job.pk}, which it was to repeat, was not lost after all."
        was_pending = attempt.status == Status.PENDING
        if was_pending and not lifecycle.move(attempt, Status.CANCELLED, reason=reason, finished_at=timezone.now()):
            return attempt  # A robot has claimed it just now.
    if attempts:
        Job.objects.filter(pk__in=[attempt.pk for attempt in attempts]).update(is_withdrawn=True)
        move_items(attempts, job)
        move_events(Event.objects.filter(job__in=attempts), job)
    return None


def move_events(events: EventQuerySet, job: Job) -> None:
    """An event that was waiting for another job, because its own had expired or could not start, now has one."""
    events.move_to(Outcome.STARTED, JOB_CREATED)
    events.update(job=job)


def _disk_errors_in_a_row(job: Job | None) -> int:
    count = 0
    while job and job.could_not_start and is_disk_error(job.reason):
        count += 1
        job = job.previous
    return count


def _allowed_repeats(job: Job) -> int:
    if job.status == Status.FAILED and not job.could_not_start:
        return job.retries
    if job.status == Status.LOST and job.safe_to_repeat:
        return job.retries + MAX_REPEATS_WHEN_LOST
    return 0
