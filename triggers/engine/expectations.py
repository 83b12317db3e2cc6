"""Alerts for what did not happen: `expect_every` and `expect_by`."""

from datetime import datetime, time, timedelta
from functools import partial

from django.db.models import Q
from django.utils import timezone

from orchestrator.celery import run_each
from orchestrator.incidents import alerts
from orchestrator.times.notation import format_datetime, format_duration, format_time_of_day
from orchestrator.times.wallclock import first_instant, next_time_of_day
from triggers.engine import alerting
from triggers.engine.models import ORIGIN_PREFIX, Trigger
from triggers.engine.sources import ExpectedDay, source_of
from triggers.engine.status import load_by_kind

TOPIC = "expected"


def alert_on_missing_successes() -> None:
    open_keys = {key for key in alerts.open_keys(ORIGIN_PREFIX) if key.endswith(f":{TOPIC}")}
    expecting = Trigger.objects.filter(Q(expect_every__isnull=False) | Q(expect_by__isnull=False))
    by_key = {alerting.alert_key(trigger, TOPIC): trigger for trigger in load_by_kind(expecting.only("kind"))}
    # An open alert stays until the next success, so one period of silence sends one message.
    run_each(partial(_alert_if_missing, trigger) for key, trigger in by_key.items() if key not in open_keys)
    no_longer_expected = open_keys - by_key.keys()
    if no_longer_expected:
        alerts.close_silently(*no_longer_expected)


def _alert_if_missing(trigger: Trigger) -> None:
    missing = what_is_missing(trigger, timezone.now())
    if missing:
        alerting.alert(trigger, TOPIC, f"{trigger.name} has not succeeded as expected", missing)


def what_is_missing(trigger: Trigger, now: datetime) -> str:
    last_success = trigger.totals.last_success
    is_finished = trigger.timer.is_exhausted and last_success
    if trigger.why_inactive() or trigger.why_outside_period(now) or not trigger.timer.active_since or is_finished:
        return ""
    active_since = max(trigger.timer.active_since, trigger.starts_at)
    limit = trigger.expect_every
    if limit:
        since = max(active_since, last_success or active_since)
        if trigger.opening.open_time(since, now, stop_at=limit) >= limit:
            return f"Nothing has succeeded for {format_duration(limit)}, since {format_datetime(since, trigger.zone)}."
    if trigger.expect_by is not None:
        due = _due_before_last_deadline(trigger, active_since, now)
        if due and (last_success is None or last_success < due):
            deadline = format_time_of_day(trigger.expect_by)
            return f"It was due from {format_datetime(due, trigger.zone)}, and had not succeeded by {deadline}."
    return ""


def _due_before_last_deadline(trigger: Trigger, active_since: datetime, now: datetime) -> datetime | None:
    """From when a success meets the latest `expect_by` that has passed. None if nothing was due."""
    zone = trigger.zone
    deadlines = [next_time_of_day(trigger.expect_by, zone, now - timedelta(days=3))]
    while deadlines[-1] <= now:
        deadlines.append(next_time_of_day(trigger.expect_by, zone, deadlines[-1]))
    previous_deadline, deadline, _ = deadlines[-3:]
    if deadline <= active_since:
        return None
    day = deadline.astimezone(zone).date()
    midnight = first_instant(datetime.combine(day, time.min), zone)
    expected = ExpectedDay(day, midnight, deadline, previous_deadline, active_since)
    return source_of(trigger).expected_from(trigger, expected)
