"""Alarms for what did not happen."""

from datetime import datetime, time, timedelta
from functools import partial

from django.db.models import Q
from django.utils import timezone

from orchestrator.celery import run_each
from orchestrator.editing import registry
from orchestrator.incidents import alerts
from orchestrator.times.notation import format_datetime, format_duration, format_time_of_day
from orchestrator.times.wallclock import first_instant, next_time_of_day
from triggers.engine import health
from triggers.engine.models import Trigger

TOPIC = "expected"


def watch() -> None:
    expecting = registry.named("triggers").rows().filter(Q(expect_every__isnull=False) | Q(expect_by__isnull=False))
    alerted = {key for key in alerts.open_keys("trigger:") if key.endswith(f":{TOPIC}")}
    triggers = [row.specific() for row in expecting.prefetch_related(None).select_related("state")]
    run_each(partial(_watch, trigger, alerted) for trigger in triggers)
    if stale := alerted - {f"{trigger.origin}:{TOPIC}" for trigger in triggers}:
        alerts.forget(*stale)


def _watch(trigger: Trigger, alerted: set[str]) -> None:
    # It ends with the next success, so one spell of silence is one alert.
    if f"{trigger.origin}:{TOPIC}" not in alerted and (missing := what_is_missing(trigger, timezone.now())):
        health.alert(trigger, TOPIC, f"{trigger.name} has not succeeded as expected", missing)


def what_is_missing(trigger: Trigger, now: datetime) -> str:
    state = trigger.state
    if (
        trigger.why_inactive()
        or trigger.why_outside_period(now)
        or not state.awake_since
        or (state.is_exhausted and state.last_success)
    ):
        return ""
    awake = max(state.awake_since, trigger.starts_at)
    if limit := trigger.expect_every:
        since = max(filter(None, [awake, state.last_success]))
        if trigger.opening.open_time(since, now, enough=limit) >= limit:
            return f"Nothing has succeeded for {format_duration(limit)}, since {format_datetime(since, trigger.zone)}."
    if trigger.expect_by is not None:
        due = _due_by_last_deadline(trigger, awake, now)
        if due and not (state.last_success and state.last_success >= due):
            deadline = format_time_of_day(trigger.expect_by)
            return f"It was due from {format_datetime(due, trigger.zone)}, and had not succeeded by {deadline}."
    return ""


def _due_by_last_deadline(trigger: Trigger, awake: datetime, now: datetime) -> datetime | None:
    """From when a success counts toward the latest `expect_by` that has passed. None if none was due."""
    zone, deadlines = trigger.zone, [now - timedelta(days=3)]
    while (following := next_time_of_day(trigger.expect_by, zone, deadlines[-1])) <= now:
        deadlines.append(following)
    previous, deadline = deadlines[-2:]
    day = deadline.astimezone(zone).date()
    midnight = first_instant(datetime.combine(day, time.min), zone)
    if deadline <= awake:
        return None
    if (timetable := getattr(trigger, "timetable", None)) is None:
        return None if trigger.opening.why_off(day) else midnight
    # The day's own firings; or, where it has none so early, last evening's.
    starts = (midnight - timedelta(seconds=1), previous)
    return next((at for start in starts for at in timetable.firings(max(start, awake), deadline)), None)
