"""Turns the firings of a schedule that have come due into events, and sets its timer to the next one."""

import math
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from orchestrator.text.words import pluralize
from orchestrator.times.notation import format_datetime
from triggers.engine.events import Event, Outcome
from triggers.schedule.models import Missed, ScheduleTrigger
from triggers.schedule.timetable import TOLERANCE, FiringRange, Timetable

# Missed firings become events this many at a time, so that days of a one-second rule stall nothing.
CATCH_UP_BATCH_SIZE = 500
MAX_MISFIRES_LISTED = 5
POLICIES: dict[str, str] = {
    Missed.RUN_ONCE: "One job runs for all that were missed.",
    Missed.SKIP: "This trigger skips missed firings.",
}


def build_firing(trigger: ScheduleTrigger, due: datetime, *, is_on_time: bool = False, **fields: object) -> Event:
    generation = trigger.progress.generation
    key = due.astimezone(UTC).isoformat() + (f"#{generation}" if generation else "")
    event = trigger.build_event(key, due, **fields)
    event.is_on_time = is_on_time
    return event


def _without(ranges: Iterator[FiringRange], moved: datetime | None) -> Iterator[FiringRange]:
    """Less the firing that Set next run has moved elsewhere."""
    if moved is None:
        return ranges
    at = moved.timestamp()
    return (part for each in ranges for part in (each.between(0, at - 1), each.between(at, math.inf)) if part)


def _why_skipped(trigger: ScheduleTrigger, timetable: Timetable, due: datetime) -> str:
    ruled_out = "" if due == trigger.progress.moved_to else timetable.ruled_out.get(due, "")
    return ruled_out or ("" if trigger.once else timetable.opening.why_closed(due))


def _follow_calendar(trigger: ScheduleTrigger, now: datetime) -> None:
    if (timetable := trigger.timetable) is None:
        return
    occurrences = trigger.load_occurrences()
    late = occurrences.reconcile(timetable, now)
    # Without a due time it has been inactive, and a trigger does not catch up on a pause.
    if trigger.timer.next_due:
        occurrences.record_fired(timetable, late)
        events = [_moved_into_the_past(trigger, at, was, is_latest=at == max(late)) for at, was in late.items()]
        Event.objects.bulk_create(events, ignore_conflicts=True)
    trigger.progress.store_occurrences(occurrences)


def _moved_into_the_past(trigger: ScheduleTrigger, at: datetime, was: datetime, *, is_latest: bool) -> Event:
    note = f"A change to the calendar has moved the firing of {format_datetime(was, trigger.zone)} into the past."
    event = build_firing(trigger, at, note=note, is_misfire=True, is_durable=True)
    if trigger.missed == Missed.SKIP or (trigger.missed == Missed.RUN_ONCE and not is_latest):
        event.move_to(Outcome.SKIPPED, POLICIES[trigger.missed])
    else:
        event.move_to(Outcome.WAITING, trigger.why_new_event_waits())
    return event


def _days_off(trigger: ScheduleTrigger, due: list[FiringRange], timetable: Timetable) -> list[Event]:
    """One event for each. It is keyed by the day, so the day's further firings add nothing."""
    events = {}
    for firing_range in (firing_range for firing_range in reversed(due) if firing_range.day_off):
        day = None if firing_range[0] in timetable.ruled_out else timetable.opening.day_of(firing_range[0])
        key = f"day-off:{day or firing_range[0].isoformat()}"
        events[key] = trigger.build_event(key, firing_range[0], outcome=Outcome.SKIPPED, reason=firing_range.day_off)
    return sorted(events.values(), key=lambda event: event.at)


def _misfires(trigger: ScheduleTrigger, late: list[FiringRange]) -> Iterator[Event]:
    if not late:
        return
    total, latest, runs_one = sum(map(len, late)), late[-1][-1], trigger.missed == Missed.RUN_ONCE
    if runs_one:
        late = [part for firing_range in late if (part := firing_range.between(0, latest.timestamp() - 1))]
    policy = POLICIES[trigger.missed]
    skipped: dict[str, Any] = {"outcome": Outcome.SKIPPED, "is_misfire": True}
    if (count := sum(map(len, late))) > MAX_MISFIRES_LISTED:
        first, last = late[0][0], late[-1][-1]
        span = " to ".join(format_datetime(at, trigger.zone) for at in (first, last))
        reason = f"{count} firings were missed from {span}, while the server was down. {policy}"
        yield trigger.build_event(
            f"missed:{first.isoformat()}", first, reason=reason, count=count, until=last, **skipped
        )
    else:
        reason = f"It was missed while the server was down. {policy}"
        yield from (build_firing(trigger, at, reason=reason, **skipped) for firing_range in late for at in firing_range)
    if runs_one:
        note = f"It stands for {pluralize(total, 'firing')} missed while the server was down."
        yield build_firing(trigger, latest, note=note, is_misfire=True, is_durable=bool(trigger.once))


def _each_in_order(trigger: ScheduleTrigger, due: list[FiringRange], now: datetime) -> tuple[list[Event], datetime]:
    """The events, and how far they reach. Until it has caught up, firings on time take their turn too."""
    waiting = trigger.open_events.filter(is_durable=True)[:CATCH_UP_BATCH_SIZE].count() if due else 0
    instants = list(islice((at for firing_range in due for at in firing_range), CATCH_UP_BATCH_SIZE - waiting))
    is_behind = bool(waiting or trigger.once) or len(instants) > 1
    events = []
    for at in instants:
        is_late = at < now - TOLERANCE
        note = "It was missed while the server was down, and runs late." if is_late else ""
        events.append(
            build_firing(
                trigger, at, note=note, is_misfire=is_late, is_durable=is_late or is_behind, is_on_time=not is_late
            )
        )
    return events, instants[-1] if 0 < len(instants) < sum(map(len, due)) else now


def _next_after(timetable: Timetable, after: datetime) -> datetime | None:
    return next((firing_range[0] for firing_range in timetable.ranges(after)), None)


def plan(trigger: ScheduleTrigger, now: datetime) -> None:
    _follow_calendar(trigger, now)
    timer, progress, timetable = trigger.timer, trigger.progress, trigger.timetable
    if progress.moved_to and progress.moved_to < now - TOLERANCE and not timer.next_due:
        # The time that was set by hand has passed during a pause.
        progress.set_moved_to(None)
        progress.set_moved_from(None)
    if timetable is None:
        timer.set_due(now)
        progress.set_moved_to(None)
    elif progress.moved_to:
        timer.set_due(progress.moved_to)
    elif not _is_about_to_fire(trigger, now):
        # A one-time schedule for "in two seconds" may already have passed when it is saved.
        _continue_after(trigger, timetable, now - TOLERANCE if trigger.once else now)


def _is_about_to_fire(trigger: ScheduleTrigger, now: datetime) -> bool:
    """An edit in the same second must not drop the firing. Only a firing is due at a whole second."""
    due = trigger.timer.next_due
    return due is not None and not due.microsecond and now - TOLERANCE <= due <= now


def _continue_after(trigger: ScheduleTrigger, timetable: Timetable, after: datetime) -> None:
    progress = trigger.progress
    # If the server's clock is set back, a firing must not happen a second time.
    due = _next_after(timetable, max(after, progress.fired_through or after))
    if due and due == progress.moved_from:
        due = _next_after(timetable, due)
    trigger.timer.set_due(due)
    trigger.timer.set_exhausted(due is None)
    progress.set_moved_to(None)
    if timetable.is_movable or progress.occurrences:
        occurrences = trigger.load_occurrences()
        occurrences.record_upcoming(timetable, after)
        progress.store_occurrences(occurrences)


def next_run(trigger: ScheduleTrigger) -> datetime | None:
    """The next firing that will get a job. The timer also stops at days off, to record them."""
    due, progress, timetable = trigger.timer.next_due, trigger.progress, trigger.timetable
    if timetable is None or due is None:
        return None
    if progress.moved_to or not _why_skipped(trigger, timetable, due):
        return due
    return next((at for at in timetable.firings(due) if at != progress.moved_from), None)


def due_events(trigger: ScheduleTrigger, now: datetime) -> list[Event]:
    next_due, progress, timetable = trigger.timer.next_due, trigger.progress, trigger.timetable
    assert timetable and next_due
    # The stored instant is due even if the rule has changed since, or it was set by hand.
    due = [FiringRange(int(next_due.timestamp()), [0], _why_skipped(trigger, timetable, next_due))]
    due += _without(timetable.ranges(next_due, now), progress.moved_from)
    events = _days_off(trigger, due, timetable)
    due = [firing_range for firing_range in due if not firing_range.day_off]
    through = now
    if trigger.missed == Missed.RUN_ALL:
        found, through = _each_in_order(trigger, due, now)
        if not found and due:
            return []
        events = [event for event in events if event.at <= through] + found
    else:
        cut = (now - TOLERANCE).timestamp() - 1e-6
        events += _misfires(trigger, [part for each in due if (part := each.between(0, cut))])
        recent = (at for firing_range in due for at in firing_range.between(cut, now.timestamp()))
        events += (build_firing(trigger, at, is_on_time=True, is_durable=bool(trigger.once)) for at in recent)
    progress.advance_to(through)
    if timetable.is_movable:
        by_rule = (at for firing_range in due for at in firing_range if at <= through and at != progress.moved_to)
        occurrences = trigger.load_occurrences()
        occurrences.record_fired(timetable, by_rule)
        progress.store_occurrences(occurrences)
    _continue_after(trigger, timetable, through)
    return events
