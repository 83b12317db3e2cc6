"""What an operator can do to a schedule's course."""

from dataclasses import replace
from datetime import datetime, timedelta
from itertools import islice

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from triggers.engine import state
from triggers.engine.events import REPLAY_PREFIX, Event, Outcome, original_key
from triggers.schedule.firing import build_firing, next_run
from triggers.schedule.models import ScheduleTrigger
from triggers.schedule.occurrences import BROUGHT_FORWARD

INSTANT = timedelta(microseconds=1)
BATCH_SIZE = 500
MAX_BACKFILL = 10_000


@transaction.atomic
def set_next_run(trigger: ScheduleTrigger, at: datetime) -> None:
    at = at.replace(microsecond=0)
    with state.locked(trigger):
        progress = trigger.progress
        if trigger.continuous or trigger.why_inactive():
            raise ValidationError(trigger.why_inactive() or "A continuous schedule has no next run.", code="conflict")
        if at <= timezone.now() or (progress.fired_through and at <= progress.fired_through):
            raise ValidationError({"at": "This time has passed."})
        why_closed = trigger.why_outside_period(at) or trigger.opening.why_closed(at)
        if why_closed:
            raise ValidationError({"at": why_closed})
        if not progress.moved_to:
            _replace_next_firing(trigger)
        progress.set_moved_to(at)
        trigger.timer.set_due(at)
        trigger.timer.set_exhausted(False)


def _replace_next_firing(trigger: ScheduleTrigger) -> None:
    progress, occurrences, timetable = trigger.progress, trigger.load_occurrences(), trigger.timetable
    following = next_run(trigger)
    # `moved_from` has room for only one firing, so an earlier one that is still ahead is ruled out instead.
    if progress.moved_from and progress.moved_from > timezone.now():
        occurrences.rule_out(progress.moved_from, BROUGHT_FORWARD)
    if timetable and following:
        occurrences.record_fired(timetable, [following])
    progress.set_moved_from(following)
    progress.store_occurrences(occurrences)


@transaction.atomic
def backfill(trigger: ScheduleTrigger, start: datetime, end: datetime) -> int:
    """Adds the range's firings as waiting events, except those that have started or still will. Returns how many."""
    with state.locked(trigger):
        return _backfill(trigger, start, end)


def _backfill(trigger: ScheduleTrigger, start: datetime, end: datetime) -> int:
    if (timetable := trigger.timetable) is None:
        raise ValidationError("A continuous schedule has no firings.", code="conflict")
    now = timezone.now()
    # What is due but not yet recorded is the scheduler's.
    end = min(end, now, *([trigger.timer.next_due - INSTANT] if trigger.timer.next_due else []))
    if start > end:
        raise ValidationError({"start": "It must be in the past, and before the end."})
    if (kept := settings.KEEP["EVENTS"]) and start < now - kept:
        raise ValidationError({"start": f"Events are kept for {kept.days} days. What ran before that is not known."})
    instants = list(islice(replace(timetable, starts_at=None).firings(start - INSTANT, end), MAX_BACKFILL + 1))
    if len(instants) > MAX_BACKFILL:
        raise ValidationError({"end": f"The range has more than {MAX_BACKFILL:,} firings. Backfill a part at a time."})
    taken = _have_had_their_turn(trigger, start, end)
    reason = trigger.why_new_event_waits()
    fields = {"due_at": now, "is_durable": True, "note": "It is part of a backfill.", "failed_attempts": 0}
    events = [build_firing(trigger, at, is_on_time=False, **fields) for at in instants if at not in taken]
    for event in events:
        event.move_to(Outcome.WAITING, reason)
    for first in range(0, len(events), BATCH_SIZE):
        batch = events[first : first + BATCH_SIZE]
        # A firing that was skipped, or has failed, has its event already.
        trigger.events.filter(key__in=[event.key for event in batch]).move_to(Outcome.WAITING, reason, **fields)
        Event.objects.bulk_create(batch, ignore_conflicts=True)
    return len(events)


def _have_had_their_turn(trigger: ScheduleTrigger, start: datetime, end: datetime) -> set[datetime | None]:
    """Or still will: as themselves, as a replay, or at the time that they were moved to."""
    going = trigger.events.filter(Q(outcome=Outcome.STARTED) | Q(due_at__isnull=False), at__gte=start)
    replayed = [original_key(key) for key in going.filter(key__startswith=REPLAY_PREFIX).values_list("key", flat=True)]
    firings = trigger.events.filter(Q(pk__in=going) | Q(key__in=replayed), at__range=(start, end), kind=trigger.kind)
    return {*firings.values_list("at", flat=True), trigger.progress.moved_from}
