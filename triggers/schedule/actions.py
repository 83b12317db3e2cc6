"""What an operator can do to a schedule's course."""

from dataclasses import replace
from datetime import datetime, timedelta
from itertools import islice

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from triggers.engine.events import REPLAY, Event, Outcome, original_key
from triggers.engine.state import TriggerState
from triggers.schedule.models import ScheduleTrigger
from triggers.schedule.occurrences import BROUGHT_FORWARD
from triggers.schedule.source import firing

INSTANT = timedelta(microseconds=1)
MAX_BACKFILL = 10_000


@transaction.atomic
def set_next_run(trigger: ScheduleTrigger, at: datetime) -> None:
    state = TriggerState.lock(trigger)
    at = at.replace(microsecond=0)
    if trigger.continuous or trigger.why_inactive():
        raise ValidationError(trigger.why_inactive() or "A continuous schedule has no next run.", code="conflict")
    if at <= timezone.now() or (state.fired_through and at <= state.fired_through):
        raise ValidationError({"at": "This time has passed."})
    if reason := trigger.why_outside_period(at) or trigger.opening.why_closed(at):
        raise ValidationError({"at": reason})
    if not state.moved_to:
        _take_over_next_firing(trigger)
    state.next_due, state.moved_to, state.is_exhausted = at, at, False
    state.save()


def _take_over_next_firing(trigger: ScheduleTrigger) -> None:
    state, ledger, timetable = trigger.state, trigger.ledger, trigger.timetable
    following = trigger.source.next_run(trigger)
    if state.moved_from and state.moved_from > timezone.now():  # The state remembers only one.
        ledger.rule_out(state.moved_from, BROUGHT_FORWARD)
    if timetable and following:
        ledger.note(timetable, [following])
    state.moved_from = following
    trigger.keep(ledger)


@transaction.atomic
def backfill(trigger: ScheduleTrigger, start: datetime, end: datetime) -> int:
    """Adds the range's firings as waiting events, less those that have started or still will."""
    TriggerState.lock(trigger)
    if (timetable := trigger.timetable) is None:
        raise ValidationError("A continuous schedule has no firings.", code="conflict")
    now = timezone.now()
    # What is due but not yet recorded is the scheduler's.
    end = min(end, now, *([trigger.state.next_due - INSTANT] if trigger.state.next_due else []))
    if start > end:
        raise ValidationError({"start": "It must be in the past, and before the end."})
    if (kept := settings.KEEP["EVENTS"]) and start < now - kept:
        raise ValidationError({"start": f"Events are kept for {kept.days} days. What ran before that is not known."})
    instants = list(islice(replace(timetable, starts_at=None).firings(start - INSTANT, end), MAX_BACKFILL + 1))
    if len(instants) > MAX_BACKFILL:
        raise ValidationError({"end": f"The range has more than {MAX_BACKFILL:,} firings. Backfill a part at a time."})
    taken = _have_had_their_turn(trigger, start, end)
    waits = {"outcome": Outcome.WAITING, "due_at": now, "is_durable": True, "note": "It is part of a backfill."}
    events = [firing(trigger, at, reason=trigger.why_new_event_waits(), **waits) for at in instants if at not in taken]
    Event.objects.bulk_create(
        events,
        500,
        update_conflicts=True,
        unique_fields=["trigger", "key"],
        update_fields=[*waits, "reason", "failed_attempts"],
    )
    return len(events)


def _have_had_their_turn(trigger: ScheduleTrigger, start: datetime, end: datetime) -> set[datetime | None]:
    """Or still will: as themselves, as a replay, or at the time that they were moved to."""
    going = trigger.events.filter(Q(outcome=Outcome.STARTED) | Q(due_at__isnull=False), at__gte=start)
    replayed = [original_key(key) for key in going.filter(key__startswith=REPLAY).values_list("key", flat=True)]
    firings = trigger.events.filter(Q(pk__in=going) | Q(key__in=replayed), at__range=(start, end), kind=trigger.kind)
    return {*firings.values_list("at", flat=True), trigger.state.moved_from}
