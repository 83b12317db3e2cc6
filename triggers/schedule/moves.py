"""Records the firings that Set next run moves or skips, so that none is missing from the history.

They are recorded when the time is set. Those that are still ahead are recorded again if the time or the rule changes.
"""

from datetime import datetime, timedelta

from django.db.models import Min, Q

from orchestrator.times.notation import format_datetime
from triggers.engine.events import Event, Outcome
from triggers.schedule.models import ScheduleTrigger
from triggers.schedule.ranges import FiringRange, count_firings, without_firing

# These are not the keys of firings. So a firing can still run if the next run is set again, or by a backfill.
KEY_PREFIX = "next-run:"
MOVED_PREFIX = f"{KEY_PREFIX}moved:"
SKIPPED_PREFIX = f"{KEY_PREFIX}skipped:"
MAX_LISTED = 100  # More skipped firings than this share one event.


def firings_between(trigger: ScheduleTrigger, after: datetime, before: datetime) -> list[FiringRange]:
    """Returns the firings between the two times that would otherwise get a job."""
    assert trigger.timetable
    ranges = trigger.timetable.ranges(after, before - timedelta.resolution)
    if trigger.progress.moved_from:
        ranges = without_firing(ranges, trigger.progress.moved_from)
    return [firing_range for firing_range in ranges if not firing_range.skip_reason]


def record(trigger: ScheduleTrigger, after: datetime) -> None:
    """Records the moved firing, and those that are skipped from `after` up to its new time."""
    moved_from = trigger.progress.moved_from
    moved_to = trigger.progress.moved_to
    assert moved_to
    new_time = format_datetime(moved_to, trigger.zone)
    after = _forget_ahead(trigger, after)
    events = _build_skipped_events(trigger, firings_between(trigger, after, moved_to), new_time)
    if moved_from:
        key = f"{MOVED_PREFIX}{moved_from.isoformat()}"
        reason = f"This firing was moved to {new_time} with Set next run."
        trigger.events.filter(key=key).update(reason=reason)
        if moved_from != moved_to:
            events.append(trigger.build_event(key, moved_from, outcome=Outcome.SKIPPED, reason=reason))
    Event.objects.bulk_create(events, ignore_conflicts=True)


def cancel(trigger: ScheduleTrigger, now: datetime) -> None:
    """Gives up the time that was set. The firings that are ahead run at their own times again."""
    if trigger.progress.moved_to:
        _forget_ahead(trigger, now)
        trigger.progress.set_moved_to(None)
        trigger.progress.set_moved_from(None)


def _forget_ahead(trigger: ScheduleTrigger, after: datetime) -> datetime:
    """Deletes this move's events about later firings. Returns the time after which firings now have no event."""
    of_this_move = Q(key__startswith=SKIPPED_PREFIX)
    if trigger.progress.moved_from:
        of_this_move |= Q(key=f"{MOVED_PREFIX}{trigger.progress.moved_from.isoformat()}")
    ahead = trigger.events.filter(of_this_move, Q(at__gt=after) | Q(until__gt=after))
    earliest = ahead.aggregate(at=Min("at"))["at"]
    ahead.delete()
    # An event that stands for many firings may have begun earlier.
    return min(after, earliest - timedelta.resolution) if earliest else after


def _build_skipped_events(trigger: ScheduleTrigger, skipped: list[FiringRange], new_time: str) -> list[Event]:
    def build(at: datetime, subject: str, **fields: object) -> Event:
        reason = f"{subject} skipped, because the next run was set to {new_time}."
        key = f"{SKIPPED_PREFIX}{at.isoformat()}"
        return trigger.build_event(key, at, outcome=Outcome.SKIPPED, reason=reason, **fields)

    count = count_firings(skipped)
    if count <= MAX_LISTED:
        return [build(at, "This firing is") for firing_range in skipped for at in firing_range]
    subject = f"{count:,} firings {describe_span(trigger, skipped)} are"
    return [build(skipped[0][0], subject, until=skipped[-1][-1], count=count)]


def describe_span(trigger: ScheduleTrigger, firings: list[FiringRange]) -> str:
    first = format_datetime(firings[0][0], trigger.zone)
    last = format_datetime(firings[-1][-1], trigger.zone)
    return f"at {first}" if first == last else f"from {first} to {last}"
