"""Turns the firings that are due into events, and catches up on those that were missed while the server was down."""

from datetime import datetime
from itertools import chain, islice

from triggers.engine.events import NEW, Event, Outcome
from triggers.schedule import planning
from triggers.schedule.events import build_day_off_events, build_firing_event, build_missed_events
from triggers.schedule.models import Missed, ScheduleTrigger
from triggers.schedule.ranges import FiringRange, count_firings, cut_ranges, without_firing
from triggers.schedule.timetable import MAX_LATENESS, Timetable

# With `missed: run_all`, at most this many events wait at a time.
# Otherwise a few missed days of a one-second rule would stall the scheduler.
CATCH_UP_BATCH_SIZE = 500
MICROSECOND = 1e-6


def due_events(trigger: ScheduleTrigger, now: datetime) -> list[Event]:
    """Returns unsaved events for the firings from the timer's due time up to now, and moves the timer on."""
    timetable = trigger.timetable
    assert timetable
    ranges = _due_ranges(trigger, timetable, now)
    skipped = [firing_range for firing_range in ranges if firing_range.skip_reason]
    due = [firing_range for firing_range in ranges if not firing_range.skip_reason]

    fired_through = now
    if trigger.missed == Missed.RUN_ALL and due:
        events = _build_catch_up_batch(trigger, due, now)
        if not events:
            # A full batch is still waiting. The timer stays due, so the next tick tries again.
            return []
        if len(events) < count_firings(due):
            fired_through = events[-1].at
    else:
        events = _build_missed_and_on_time_events(trigger, due, now)
    _apply_only_if(trigger, events, now)
    day_off_events = [event for event in build_day_off_events(trigger, timetable, skipped) if event.at <= fired_through]

    _record_progress(trigger, timetable, due, fired_through)
    planning.set_timer_after(trigger, timetable, fired_through)
    return day_off_events + events


def _apply_only_if(trigger: ScheduleTrigger, events: list[Event], now: datetime) -> None:
    """This is no admission check, because a blocked firing may wait, and this one must be skipped."""
    reason = trigger.why_only_if_fails(now)
    if not reason:
        return
    for event in events:
        if event.outcome == NEW:
            event.move_to(Outcome.SKIPPED, reason)


def _due_ranges(trigger: ScheduleTrigger, timetable: Timetable, now: datetime) -> list[FiringRange]:
    next_due = trigger.timer.next_due
    assert next_due
    # The timer's own instant fires even if the timetable does not have it.
    # The rule may have changed since, or the instant may come from Set next run.
    first = FiringRange.single(int(next_due.timestamp()), planning.why_skipped(trigger, timetable, next_due))
    later = timetable.ranges(next_due, now)
    if trigger.progress.moved_from:
        later = without_firing(later, trigger.progress.moved_from)
    return [first, *later]


def _build_catch_up_batch(trigger: ScheduleTrigger, due: list[FiringRange], now: datetime) -> list[Event]:
    """With `missed: run_all`, each firing gets an event. Returns as many of the earliest as the batch has room for."""
    waiting = trigger.count_waiting_firings(up_to=CATCH_UP_BATCH_SIZE)
    firings = list(islice(chain.from_iterable(due), CATCH_UP_BATCH_SIZE - waiting))
    # Until the trigger has caught up, a firing that is on time must wait behind the older ones and not be dropped.
    must_wait = waiting > 0 or len(firings) > 1 or bool(trigger.once)
    events = []
    for at in firings:
        if at < now - MAX_LATENESS:
            note = "This firing was missed while the server was down, and runs late."
            events.append(build_firing_event(trigger, at, note=note, is_misfire=True, is_durable=True))
        else:
            events.append(build_firing_event(trigger, at, is_on_time=True, is_durable=must_wait))
    return events


def _build_missed_and_on_time_events(trigger: ScheduleTrigger, due: list[FiringRange], now: datetime) -> list[Event]:
    # A firing that is exactly MAX_LATENESS late is still on time.
    missed_until = (now - MAX_LATENESS).timestamp() - MICROSECOND
    events = build_missed_events(trigger, cut_ranges(due, 0, missed_until))
    for firing_range in due:
        for at in firing_range.between(missed_until, now.timestamp()):
            events.append(build_firing_event(trigger, at, is_on_time=True, is_durable=bool(trigger.once)))
    return events


def _record_progress(
    trigger: ScheduleTrigger, timetable: Timetable, due: list[FiringRange], fired_through: datetime
) -> None:
    progress = trigger.progress
    progress.advance_to(fired_through)
    if timetable.is_movable:
        # The time from Set next run is no occurrence. The firing that it replaces was recorded when it was set.
        fired = [at for at in chain.from_iterable(due) if at <= fired_through and at != progress.moved_to]
        occurrences = trigger.load_occurrences()
        occurrences.record_fired(timetable, fired)
        progress.store_occurrences(occurrences)
