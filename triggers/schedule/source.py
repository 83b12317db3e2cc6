"""Turns the clock into events."""

import math
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice

from orchestrator.text.words import pluralize
from orchestrator.times.notation import format_datetime
from robots.models import Job, Status
from triggers.engine.events import Event, Outcome
from triggers.engine.sources import Source
from triggers.schedule.fields import RULE_FIELDS
from triggers.schedule.models import Missed, ScheduleTrigger
from triggers.schedule.timetable import TOLERANCE, FiringRange, Timetable

# Missed firings become events this many at a time, so that days of a one-second rule stall nothing.
CATCH_UP_BATCH_SIZE = 500
MAX_MISFIRES_LISTED = 5
POLICIES: dict[str, str] = {
    Missed.RUN_ONCE: "One job runs for all that were missed.",
    Missed.SKIP: "This trigger skips missed firings.",
}


def firing(trigger: ScheduleTrigger, due: datetime, **fields: object) -> Event:
    generation = trigger.state.generation
    key = due.astimezone(UTC).isoformat() + (f"#{generation}" if generation else "")
    return trigger.new_event(key, due, **fields)


def _next_after(timetable: Timetable, after: datetime) -> datetime | None:
    return next((firing_range[0] for firing_range in timetable.ranges(after)), None)


def _without(ranges: Iterator[FiringRange], moved: datetime | None) -> Iterator[FiringRange]:
    """Less the firing that Set next run has moved elsewhere."""
    if moved is None:
        return ranges
    at = moved.timestamp()
    return (part for each in ranges for part in (each.between(0, at - 1), each.between(at, math.inf)) if part)


class ScheduleSource(Source[ScheduleTrigger]):
    kind = "schedule"
    model = ScheduleTrigger
    label = "Schedule"
    summary = "At set times, on working days, at intervals or continuously."
    icon = "schedule"
    is_clock = True

    def describe(self, trigger: ScheduleTrigger) -> str:
        return trigger.in_words()

    def signature(self, trigger: ScheduleTrigger) -> object:
        days = trigger.opening.workdays
        calendar = days and (
            days.weekend,
            days.country,
            days.subdivision,
            sorted(days.days_off),
            sorted(days.working_days),
        )
        timing = (*RULE_FIELDS, "timezone", "only_between", "starts_at", "ends_at")
        return [calendar, *(str(getattr(trigger, name)) for name in timing)]

    def plan(self, trigger: ScheduleTrigger, now: datetime) -> None:
        _follow_calendar(trigger, now)
        state, timetable = trigger.state, trigger.timetable
        if state.moved_to and state.moved_to < now - TOLERANCE and not state.next_due:  # It passed during a pause.
            state.moved_to = state.moved_from = None
        if timetable is None:
            state.next_due, state.moved_to = now, None
        elif state.moved_to:
            state.next_due = state.moved_to
        elif not self._is_about_to_fire(trigger, now):
            # "In two seconds" may have passed by the time it is saved.
            self._go_on_after(trigger, timetable, now - TOLERANCE if trigger.once else now)

    def _is_about_to_fire(self, trigger: ScheduleTrigger, now: datetime) -> bool:
        """An edit in the same second must not swallow it. A level's instants are not whole seconds."""
        due = trigger.state.next_due
        return due is not None and not due.microsecond and now - TOLERANCE <= due <= now

    def restart(self, trigger: ScheduleTrigger, now: datetime) -> None:
        """A one-time schedule that is past fires again now, unless its firing still waits."""
        timetable, state = trigger.timetable, trigger.state
        is_past = trigger.once and timetable and not state.next_due and not any(timetable.firings(now))
        if is_past and not trigger.open_events.exists():
            event = firing(trigger, now, is_durable=True, note="The trigger was reset.")
            event.settle(Outcome.WAITING, trigger.why_new_event_waits())
            event.save()

    def _go_on_after(self, trigger: ScheduleTrigger, timetable: Timetable, after: datetime) -> None:
        state = trigger.state
        # A clock that is set back must not bring a firing round again.
        due = _next_after(timetable, max(after, state.fired_through or after))
        state.next_due = _next_after(timetable, due) if due and due == state.moved_from else due
        state.is_exhausted, state.moved_to = state.next_due is None, None
        if timetable.is_movable or state.ledger:
            (ledger := trigger.ledger).expect(timetable, after)
            trigger.keep(ledger)

    def next_run(self, trigger: ScheduleTrigger) -> datetime | None:
        state, timetable = trigger.state, trigger.timetable
        if timetable is None or state.next_due is None:
            return None
        if state.moved_to or not _why_skipped(trigger, timetable, state.next_due):
            return state.next_due
        return next((at for at in timetable.firings(state.next_due) if at != state.moved_from), None)

    def why_idle(self, trigger: ScheduleTrigger) -> str:
        return "No gate is shut, so a job is about to be created."

    def is_level(self, trigger: ScheduleTrigger) -> bool:
        return trigger.continuous

    def jobs_wanted(self, trigger: ScheduleTrigger, now: datetime, active: int) -> int:
        return trigger.max_concurrent

    def was_in_vain(self, trigger: ScheduleTrigger, job: Job) -> bool:
        return job.status not in {Status.SUCCEEDED, Status.STOPPED}

    def notice(self, trigger: ScheduleTrigger, now: datetime) -> list[Event]:
        state, timetable = trigger.state, trigger.timetable
        assert timetable and state.next_due
        # The stored instant is due even if the rule has changed since, or it was set by hand.
        closed = _why_skipped(trigger, timetable, state.next_due)
        due = [FiringRange(int(state.next_due.timestamp()), [0], closed)]
        due += _without(timetable.ranges(state.next_due, now), state.moved_from)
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
            events += (firing(trigger, at, is_on_time=True, is_durable=bool(trigger.once)) for at in recent)
        state.fired_through = through
        if timetable.is_movable:
            by_rule = (at for firing_range in due for at in firing_range if at <= through and at != state.moved_to)
            (ledger := trigger.ledger).note(timetable, by_rule)
            trigger.keep(ledger)
        self._go_on_after(trigger, timetable, through)
        return events


def _why_skipped(trigger: ScheduleTrigger, timetable: Timetable, due: datetime) -> str:
    ruled_out = "" if due == trigger.state.moved_to else timetable.ruled_out.get(due, "")
    return ruled_out or ("" if trigger.once else timetable.opening.why_closed(due))


def _follow_calendar(trigger: ScheduleTrigger, now: datetime) -> None:
    if (timetable := trigger.timetable) is None:
        return
    late = (ledger := trigger.ledger).reconcile(timetable, now)
    if trigger.state.next_due:  # Or it has been resting, and makes up for no times.
        ledger.note(timetable, late)
        events = [_moved_into_the_past(trigger, at, was, is_latest=at == max(late)) for at, was in late.items()]
        Event.objects.bulk_create(events, ignore_conflicts=True)
    trigger.keep(ledger)


def _moved_into_the_past(trigger: ScheduleTrigger, at: datetime, was: datetime, *, is_latest: bool) -> Event:
    note = f"A change to the calendar has moved the firing of {format_datetime(was, trigger.zone)} into the past."
    event = firing(trigger, at, note=note, is_misfire=True, is_durable=True)
    if trigger.missed == Missed.SKIP or (trigger.missed == Missed.RUN_ONCE and not is_latest):
        event.settle(Outcome.SKIPPED, POLICIES[trigger.missed])
    else:
        event.settle(Outcome.WAITING, trigger.why_new_event_waits())
    return event


def _days_off(trigger: ScheduleTrigger, due: list[FiringRange], timetable: Timetable) -> list[Event]:
    """One event for each. It is keyed by the day, so the day's further firings add nothing."""
    events = {}
    for firing_range in (firing_range for firing_range in reversed(due) if firing_range.day_off):
        day = None if firing_range[0] in timetable.ruled_out else timetable.opening.day_of(firing_range[0])
        key = f"day-off:{day or firing_range[0].isoformat()}"
        events[key] = trigger.new_event(key, firing_range[0], outcome=Outcome.SKIPPED, reason=firing_range.day_off)
    return sorted(events.values(), key=lambda event: event.at)


def _misfires(trigger: ScheduleTrigger, late: list[FiringRange]) -> Iterator[Event]:
    if not late:
        return
    total, latest, runs_one = sum(map(len, late)), late[-1][-1], trigger.missed == Missed.RUN_ONCE
    if runs_one:
        late = [part for firing_range in late if (part := firing_range.between(0, latest.timestamp() - 1))]
    policy = POLICIES[trigger.missed]
    skipped = {"outcome": Outcome.SKIPPED, "is_misfire": True}
    if (count := sum(map(len, late))) > MAX_MISFIRES_LISTED:
        first, last = late[0][0], late[-1][-1]
        span = " to ".join(format_datetime(at, trigger.zone) for at in (first, last))
        reason = f"{count} firings were missed from {span}, while the server was down. {policy}"
        yield trigger.new_event(f"missed:{first.isoformat()}", first, reason=reason, count=count, until=last, **skipped)
    else:
        reason = f"It was missed while the server was down. {policy}"
        yield from (firing(trigger, at, reason=reason, **skipped) for firing_range in late for at in firing_range)
    if runs_one:
        note = f"It stands for {pluralize(total, 'firing')} missed while the server was down."
        yield firing(trigger, latest, note=note, is_misfire=True, is_durable=bool(trigger.once))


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
            firing(trigger, at, note=note, is_misfire=is_late, is_durable=is_late or is_behind, is_on_time=not is_late)
        )
    return events, instants[-1] if 0 < len(instants) < sum(map(len, due)) else now
