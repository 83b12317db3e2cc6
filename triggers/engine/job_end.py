"""What the end of a job means for its events and its trigger."""

import hashlib
import re
from datetime import datetime, timedelta
from typing import Any

from django.dispatch import receiver
from django.utils import timezone

from orchestrator.text.words import pluralize
from robots.models import Job, Status
from robots.signals import job_ended, job_replaced
from triggers.engine import evaluation, health
from triggers.engine.events import Event, Outcome
from triggers.engine.models import Trigger
from triggers.engine.origins import trigger_of
from triggers.engine.state import TriggerState

MAX_ATTEMPTS = 11
FIRST_DELAY = timedelta(minutes=2)
LONGEST_BACK_OFF = timedelta(minutes=5)


@receiver(job_replaced)
def follow_replacement(old: Job, new: Job, **_: Any) -> None:
    if old.origin:
        old.events.update(job=new)


@receiver(job_ended)
def follow_job(job: Job, successor: Job | None, **_: Any) -> None:
    if job.is_test and job.could_not_start:
        job.events.update(outcome=Outcome.FAILED, reason=job.reason)
    if job.is_test or not (trigger := trigger_of(job.origin)):
        return
    state, now = TriggerState.lock(trigger), timezone.now()
    if job.could_not_start:
        _try_again(trigger, job, now)
    elif job.status == Status.EXPIRED and job.repeats and job.previous:  # Its script has run, and failed.
        _count_result(trigger, job.previous)
    elif job.status == Status.EXPIRED:
        _wait_again(trigger, job, now)
        state.last_error = f"Job {job.pk} expired. {job.reason}"
    elif job.started_at:
        health.events_go_well(trigger)
        if not successor:
            _count_result(trigger, job)
    is_level = trigger.source.is_level(trigger)
    if is_level and not job.could_not_start:
        state.jobs_in_vain = state.jobs_in_vain + 1 if trigger.source.was_in_vain(trigger, job) else 0
        delay = min(timedelta(seconds=2 ** min(state.jobs_in_vain - 1, 20)), LONGEST_BACK_OFF)
        state.next_due = state.back_off_until = now + delay if state.jobs_in_vain else now
    if trigger.why_inactive() or not state.signature:
        health.keep_course(trigger, now)
    state.save()
    if is_level or trigger.events.filter(due_at__lte=now).exists():
        evaluation.advance_on_commit(trigger.pk)


def _wait_again(trigger: Trigger, job: Job, now: datetime) -> None:
    trigger.state.runs = max(0, trigger.state.runs - 1)
    reason = f"Job {job.pk} expired before it started."
    job.events.filter(is_durable=True).update(outcome=Outcome.WAITING, reason=reason, due_at=now)


def _try_again(trigger: Trigger, job: Job, now: datetime) -> None:
    state = trigger.state
    state.runs, state.last_error = max(0, state.runs - 1), job.reason
    events = list(job.events.defer("data"))
    for _ in (event for event in events if event.is_durable and not event.failed_attempts):
        health.count_failed_event(trigger, job.reason, alerts=False)  # The job has raised its own alert.
    is_level = trigger.source.is_level(trigger)
    # The jobs that a level starts together fail together, which is one attempt.
    is_one_of_many = is_level and trigger.open_events.filter(outcome=Outcome.FAILED).exists()
    for event in events:
        if event.is_durable:
            event.failed_attempts += 1
        else:
            event.failed_attempts = state.failed_attempts = state.failed_attempts + (not is_one_of_many)
        event.outcome = Outcome.FAILED
        event.reason = f"Attempt {event.failed_attempts} of {MAX_ATTEMPTS} could not start. {job.reason}"
        event.due_at = now + FIRST_DELAY * 2 ** (min(event.failed_attempts, MAX_ATTEMPTS) - 1)
        if not event.is_durable and (is_one_of_many or not trigger.enabled):
            event.due_at = None
        elif not event.is_durable and not is_level and _has_newer_firing(trigger, event):
            event.reason, event.due_at = f"{event.reason} {health.REPLACED}", None
        event.save(update_fields=["failed_attempts", "outcome", "reason", "due_at"])
    if any(event.failed_attempts >= MAX_ATTEMPTS for event in events):
        health.fail(trigger, f"Its job could not start in {MAX_ATTEMPTS} attempts. {job.reason}")


def _has_newer_firing(trigger: Trigger, event: Event) -> bool:
    newer = trigger.events.filter(at__gte=event.at, pk__gt=event.pk, is_durable=False, kind=event.kind)
    return newer.exclude(outcome=Outcome.SKIPPED).exists()


def _count_result(trigger: Trigger, job: Job) -> None:
    state = trigger.state
    if job.status in {Status.SUCCEEDED, Status.STOPPED}:
        state.failed_jobs, state.last_error = 0, ""
        health.succeeded(trigger, job.finished_at)
    elif job.status == Status.INTERRUPTED and not job.interrupt_requested_at:
        state.last_error = job.reason
    elif job.status == Status.FAILED:
        # Times and numbers in a message do not make it another error.
        error = hashlib.sha256(f"{job.exit_code} {re.sub('[0-9]+', '', job.last_line)}".encode()).hexdigest()
        state.failed_jobs = state.failed_jobs + 1 if error == state.job_error else 1
        state.job_error, state.last_error = error, job.cause
        if 0 < trigger.disable_after_failures <= state.failed_jobs and not state.failure:
            health.fail(trigger, f"{pluralize(state.failed_jobs, 'job')} in a row failed alike. {state.last_error}")
