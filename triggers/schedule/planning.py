"""Sets a schedule's timer to its next firing. The caller must have locked the trigger's state to change it."""

from datetime import datetime

from triggers.engine.events import Event
from triggers.schedule import moves
from triggers.schedule.events import build_moved_event
from triggers.schedule.models import ScheduleTrigger
from triggers.schedule.timetable import MAX_LATENESS, Timetable


def plan(trigger: ScheduleTrigger, now: datetime) -> None:
    """Sets the timer after the trigger was created, enabled or reset, or its rule or calendar has changed."""
    _apply_calendar_change(trigger, now)
    timer = trigger.timer
    progress = trigger.progress
    timetable = trigger.timetable
    if progress.moved_to and progress.moved_to < now - MAX_LATENESS and not timer.next_due:
        # The time that was given with Set next run has passed during a pause.
        moves.cancel(trigger, now)
    if timetable is None:
        # A continuous schedule is evaluated at once.
        timer.set_due(now)
        moves.cancel(trigger, now)
    elif progress.moved_to:
        timer.set_due(progress.moved_to)
        moves.record(trigger, now)
    elif not _is_about_to_fire(trigger, now):
        # A one-time schedule for "in two seconds" may already have passed when it is saved.
        after = now - MAX_LATENESS if trigger.once else now
        set_timer_after(trigger, timetable, after)


def set_timer_after(trigger: ScheduleTrigger, timetable: Timetable, after: datetime) -> None:
    """Sets the timer to the first firing after this time. That may be a skipped firing, so that it is recorded."""
    progress = trigger.progress
    # If the server's clock is set back, a firing must not happen a second time.
    due = _first_firing_after(timetable, max(after, progress.fired_through or after))
    if due and due == progress.moved_from:
        due = _first_firing_after(timetable, due)
    trigger.timer.set_due(due)
    trigger.timer.set_exhausted(due is None)
    progress.set_moved_to(None)
    if timetable.is_movable or progress.occurrences:
        occurrences = trigger.load_occurrences()
        occurrences.record_upcoming(timetable, after)
        progress.store_occurrences(occurrences)


def next_run(trigger: ScheduleTrigger) -> datetime | None:
    """Returns the next firing that will get a job. It is later than the timer if that is set to a skipped firing."""
    due = trigger.timer.next_due
    progress = trigger.progress
    timetable = trigger.timetable
    if timetable is None or due is None:
        return None
    if progress.moved_to or not why_skipped(trigger, timetable, due):
        return due
    for firing in timetable.firings(due):
        if firing != progress.moved_from:
            return firing
    return None


def why_skipped(trigger: ScheduleTrigger, timetable: Timetable, due: datetime) -> str:
    """Returns why the firing that the timer is set to gets no job, or "" if it gets one."""
    # Set next run may choose an instant at which the rule's own firing is ruled out.
    if due in timetable.ruled_out and due != trigger.progress.moved_to:
        return timetable.ruled_out[due]
    if trigger.once:
        # A one-time firing is not skipped. It waits until its hours and calendar are open.
        return ""
    return timetable.opening.why_closed(due)


def _apply_calendar_change(trigger: ScheduleTrigger, now: datetime) -> None:
    """Makes sure that each occurrence runs once, even if the calendar has moved its firing across the present."""
    timetable = trigger.timetable
    if timetable is None:
        return
    occurrences = trigger.load_occurrences()
    moved_into_past = occurrences.reconcile(timetable, now)
    # A trigger without a due time has been inactive, and it does not catch up on the firings of that time.
    if trigger.timer.next_due:
        occurrences.record_fired(timetable, moved_into_past)
        latest = max(moved_into_past, default=None)
        events = [
            build_moved_event(trigger, at, old_time, is_latest=at == latest) for at, old_time in moved_into_past.items()
        ]
        Event.objects.bulk_create(events, ignore_conflicts=True)
    trigger.progress.store_occurrences(occurrences)


def _is_about_to_fire(trigger: ScheduleTrigger, now: datetime) -> bool:
    """Whether a firing has just become due. An edit before the next tick must not drop that firing."""
    due = trigger.timer.next_due
    # A firing is always at a whole second. Any other due time is left from another kind or a continuous schedule.
    if due is None or due.microsecond:
        return False
    return now - MAX_LATENESS <= due <= now


def _first_firing_after(timetable: Timetable, after: datetime) -> datetime | None:
    firing_range = next(timetable.ranges(after), None)
    return firing_range[0] if firing_range else None
