"""A change to a calendar can move a firing across the present. It must still run once."""

from datetime import datetime, timedelta
from itertools import islice

from django.db.models import Q
from django.utils import timezone

from orchestrator.notation import format_moment
from triggers.core.events import Event, Outcome
from triggers.schedule.models import Missed, ScheduleTrigger
from triggers.schedule.source import firing, rule_out
from triggers.schedule.timetable import Timetable

REACH = timedelta(days=45)
MOST_FIRINGS = 5000  # A rule with more fires on every working day, and what is moved joins that day's own.
MOVED = "A change to the calendar has moved"


def follow_calendar(trigger: ScheduleTrigger, old: Timetable, new: Timetable) -> None:
    """The trigger's state is locked, and has been planned by `new`."""
    now = timezone.now()
    before, after = (list(islice(each.firings(now - REACH, now + REACH), MOST_FIRINGS)) for each in (old, new))
    if before == after or MOST_FIRINGS in (len(before), len(after)):
        return
    ruled_out = trigger.events.filter(at__gt=now, outcome=Outcome.SKIPPED)
    had_their_turn = Q(outcome=Outcome.STARTED) | Q(due_at__isnull=False) | Q(pk__in=ruled_out)
    taken = {*trigger.events.filter(had_their_turn, at__gt=now - REACH).values_list("at", flat=True)}
    state = trigger.state
    set_by_hand = {state.moved_from} if state.moved_from else set()
    taken |= set_by_hand
    done = {occasion for at in before if at in taken for occasion in old.occasions(at)}
    owed = {occasion: at for at in before if at > now and at not in taken for occasion in old.occasions(at)}

    ruled_out.delete()
    again = [at for at in after if at > now and at not in set_by_hand and set() < new.occasions(at) <= done]
    for at in again:
        rule_out(trigger, at, f"{MOVED} this firing here, but it has already run.")
    if state.next_due in again and not state.moved_to:  # So that it is not shown as the next run.
        state.next_due = next((at for at in new.firings(now) if at not in again), None)
        state.is_exhausted = state.next_due is None
        state.save()
    late = {
        at: owed[occasion]
        for at in after
        if at <= now and at not in taken
        for occasion in new.occasions(at) & owed.keys()
    }
    if not trigger.why_resting():
        Event.objects.bulk_create(
            [_late(trigger, at, was, is_latest=at == max(late)) for at, was in late.items()],
            update_conflicts=True,
            unique_fields=["trigger", "key"],
            update_fields=["outcome", "reason", "note", "due_at", "is_durable"],
        )


def _late(trigger: ScheduleTrigger, at: datetime, was: datetime, *, is_latest: bool) -> Event:
    note = f"{MOVED} the firing of {format_moment(was, trigger.zone)} to this time, which had passed."
    event = firing(trigger, at, note=note, is_misfire=True, is_durable=True)
    if trigger.missed == Missed.SKIP:
        event.settle(Outcome.SKIPPED, "This trigger skips missed firings.")
    elif trigger.missed == Missed.RUN_ONCE and not is_latest:
        event.settle(Outcome.SKIPPED, "One job runs for all that were missed.")
    else:
        event.settle(Outcome.WAITING, trigger.why_new_event_waits())
    return event
