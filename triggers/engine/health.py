"""Keeps a trigger's state in step with its configuration and its troubles."""

import hashlib
from datetime import datetime, timedelta
from functools import partial

from django.db import transaction
from django.db.models import Case, F, TextField, Value, When
from django.db.models.functions import Concat
from django.utils import timezone

from orchestrator.incidents import alerts
from orchestrator.times.notation import format_datetime
from robots.lifecycle import alert_key
from robots.models import Job, Status
from triggers.engine.events import Event, Outcome
from triggers.engine.models import Trigger
from triggers.engine.state import TriggerState

PUT_OFF = timedelta(seconds=30)
MAX_FAILED_EVENTS = 100
TARGETS = ("target_robots", "target_group", "runtime")
REPLACED = "A newer firing has replaced it."


def alert(trigger: Trigger, topic: str, title: str, detail: str = "") -> None:
    link, notify = trigger.get_absolute_url(), trigger.notify.all()
    alerts.started(f"{trigger.origin}:{topic}", trigger.folder_id, title, detail, link=link, notify=notify)


def all_clear(trigger: Trigger, topic: str) -> None:
    alerts.ended(f"{trigger.origin}:{topic}")


def keep_course(trigger: Trigger, now: datetime) -> None:
    """A trigger that rests has nothing due. One that wakes, or has a new rule, is planned from now."""
    state = trigger.state
    if trigger.why_inactive():
        state.signature, state.next_due = "", None
        return
    signature = hashlib.sha256(repr([trigger.kind, trigger.source.signature(trigger)]).encode()).hexdigest()
    if signature != state.signature:
        state.signature, state.is_exhausted = signature, False
        trigger.source.plan(trigger, now)


def after_round(trigger: Trigger, now: datetime) -> None:
    state = trigger.state
    if state.put_off_until:
        state.put_off_until, state.last_error = None, ""
        all_clear(trigger, "error")
    if trigger.why_inactive():
        keep_course(trigger, now)


def follow_edit(trigger: Trigger, by: str) -> None:
    state, now = TriggerState.lock(trigger), timezone.now()
    has_run, plan_from = trigger.jobs.exists(), now
    if trigger.enabled and not state.was_enabled:
        # A pause is over at its end time, however late that is noticed. What is due just then fires.
        if pause := trigger.pauses.filter(ended_at=None, until__lte=now).first():
            assert pause.until
            plan_from = pause.until - timedelta.resolution
        recover(trigger)
    elif state.was_enabled and not trigger.enabled:
        drop_firings(trigger, trigger.why_inactive())
        trigger.events.filter(outcome=Outcome.WAITING).update(reason=trigger.why_inactive())
    if not trigger.enabled and not trigger.pauses.filter(ended_at=None).exclude(by="").exists():
        _begin_rest(trigger, by=by)
    state.was_enabled = trigger.enabled
    state.put_off_until = state.put_off_until and now
    was_due = state.next_due if trigger.source.is_clock and not trigger.source.is_level(trigger) else None
    keep_course(trigger, plan_from)
    if was_due and was_due <= now and state.next_due != was_due:
        _record_unfired(trigger, was_due, now)
    if trigger.source.is_level(trigger) and not trigger.why_inactive():
        state.next_due, state.back_off_until = now, None
    state.save()
    trigger.source.after_edit(trigger)
    trigger.events.exclude(trigger_name=trigger.name).update(trigger_name=trigger.name)
    trigger.open_events.exclude(folder=trigger.folder_id).update(folder=trigger.folder_id)
    if has_run:
        # Afterwards, since the end of a job locks the job first and the state second.
        transaction.on_commit(partial(_update_jobs, trigger), robust=True)


def _update_jobs(trigger: Trigger) -> None:
    """A job that is pending for a robot that the trigger no longer names would block it for ever."""
    trigger.jobs.exclude(origin_name=trigger.name).update(origin_name=trigger.name)
    placement = trigger.placement() if trigger.process_id else None
    for job in trigger.jobs.filter(status=Status.PENDING, folder=trigger.folder_id) if placement else ():
        if changed := {name: value for name in TARGETS if (value := getattr(placement, name)) != getattr(job, name)}:
            Job.objects.move_pending(job, robot_id=None, robot_name="", **changed)


def _begin_rest(trigger: Trigger, **fields: str) -> None:
    _end_rest(trigger)
    trigger.pauses.create(**fields)


def _end_rest(trigger: Trigger) -> None:
    trigger.pauses.filter(ended_at=None).update(ended_at=timezone.now())


def _record_unfired(trigger: Trigger, due: datetime, now: datetime) -> None:
    span = f"from {format_datetime(due, trigger.zone)} to {format_datetime(now, trigger.zone)}"
    reason = f"What was due {span} had not fired when the trigger was {'edited' if trigger.enabled else 'paused'}."
    event = trigger.new_event(f"unfired:{due.isoformat()}", due, until=now, outcome=Outcome.SKIPPED, reason=reason)
    Event.objects.bulk_create([event], ignore_conflicts=True)


def recover(trigger: Trigger) -> None:
    """A fresh start, in which the data that has been kept is tried at once."""
    state = trigger.state
    if state.failure:
        all_clear(trigger, "failed")
    events_go_well(trigger)
    _end_rest(trigger)
    state.failure = state.last_error = state.job_error = ""
    state.failed_jobs = state.jobs_in_vain = 0
    state.back_off_until, state.awake_since = None, timezone.now()
    trigger.open_events.filter(failed_attempts__gt=0).update(due_at=timezone.now(), failed_attempts=0)


def fail(trigger: Trigger, why: str) -> None:
    """The caller saves the state."""
    trigger.state.failure = why
    if trigger.enabled:
        _begin_rest(trigger, reason=why)
    drop_firings(trigger, "The trigger has failed.")
    alert(trigger, "failed", f"Trigger {trigger.name} has failed and no longer fires", why)


def count_failed_event(trigger: Trigger, reason: str, *, alerts: bool = True) -> None:
    """The caller saves the state."""
    state = trigger.state
    state.failed_events, state.last_error = state.failed_events + 1, reason
    if alerts:
        alert(trigger, "event", f"An event of {trigger.name} failed", reason)
    if state.failed_events >= MAX_FAILED_EVENTS and not state.failure:
        fail(trigger, f"{MAX_FAILED_EVENTS} events in a row have failed. {reason}")


def succeeded(trigger: Trigger, at: datetime | None) -> None:
    """A job has succeeded, or an item is stored."""
    trigger.state.last_success = at
    trigger.source.after_success(trigger)
    if trigger.expect_every or trigger.expect_by is not None:
        all_clear(trigger, "expected")


def events_go_well(trigger: Trigger) -> None:
    if trigger.state.failed_events:
        all_clear(trigger, "event")
    trigger.state.failed_attempts = trigger.state.failed_events = 0


def drop_firings(trigger: Trigger, why: str) -> None:
    """Those of the clock that wait or are being tried again. Data stays."""
    trigger.open_events.filter(is_durable=False).update(
        outcome=Case(When(outcome=Outcome.WAITING, then=Value(Outcome.SKIPPED)), default=F("outcome")),
        reason=Concat("reason", Value(f" {why}"), output_field=TextField()),
        due_at=None,
    )


@transaction.atomic
def put_off(trigger_id: int, error: Exception) -> None:
    """What is due stays due, so nothing is lost once it is mended."""
    message = f"The trigger cannot be evaluated: {type(error).__name__}: {error}"
    TriggerState.objects.filter(pk=trigger_id).update(last_error=message, put_off_until=timezone.now() + PUT_OFF)
    for trigger in Trigger.objects.filter(pk=trigger_id):
        alert(trigger, "error", f"Trigger {trigger.name} has an error", message)


def close_history(trigger: Trigger) -> None:
    """Before it is deleted."""
    TriggerState.lock(trigger)
    trigger.open_events.update(outcome=Outcome.SKIPPED, reason="The trigger was deleted.", due_at=None)
    alerts.forget(alert_key(trigger.origin), *alerts.open_keys(f"{trigger.origin}:"))
