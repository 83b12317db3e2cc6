"""From events to jobs. Many triggers share one transaction, so that a thousand due at once cost few queries."""

import logging
import uuid
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from django.db import OperationalError, transaction
from django.db.models import Count, Max, Min, Q, QuerySet
from django.utils import timezone

from orchestrator.celery import CLOCK_QUEUE, wake
from robots import lifecycle
from robots.dispatch import Dispatcher, fleet_lock
from robots.fleet import Fleet
from robots.models import Job, Status
from triggers.engine import admission, health, queueing, sources
from triggers.engine.events import Event, Outcome
from triggers.engine.load import Load
from triggers.engine.models import Trigger, WhenBusy
from triggers.engine.state import TriggerState

logger = logging.getLogger(__name__)

TRIGGERS_AT_ONCE = 500
EVENTS_AT_ONCE = 1000
ITEMS_AT_ONCE = 100
LOOK_AGAIN = timedelta(seconds=1)
STARTED = "A job was created."
STATE_FIELDS = [field.name for field in TriggerState._meta.fields if not field.primary_key]


def advance(trigger_ids: Collection[int]) -> None:
    """Records what is due for these triggers, and lets through what their gates allow."""
    ids = list(trigger_ids)
    if not ids:
        return
    try:
        if len(ids) <= TRIGGERS_AT_ONCE:
            with fleet_lock():
                Round(_locked(ids)).run()
            return
    except OperationalError:
        raise
    except Exception as error:
        if len(ids) == 1:
            logger.exception("Trigger %s raised, and is put off", ids[0])
            health.put_off(ids[0], error)
            return
    # Too many, or one of them raises: halving finds it and lets the others through.
    advance(ids[: len(ids) // 2])
    advance(ids[len(ids) // 2 :])


def advance_on_commit(*trigger_ids: int) -> None:
    """Only to be quick. If it fails, the next tick does the same."""
    transaction.on_commit(partial(advance, trigger_ids), robust=True)


def request_evaluation(triggers: QuerySet[Any], *, unless_busy: bool = False) -> None:
    """Has the scheduler look at them at once. `unless_busy` is for work that the next tick finds anyway."""

    @transaction.atomic
    def set_due() -> None:
        states = TriggerState.objects.filter(trigger__in=triggers.filter(enabled=True).values("pk"))
        locked = states.select_for_update(skip_locked=unless_busy).values("pk")
        if TriggerState.objects.filter(pk__in=locked).update(next_due=timezone.now()):
            transaction.on_commit(partial(wake, "triggers.fire", queue=CLOCK_QUEUE, expires=5))

    transaction.on_commit(set_due, robust=True)


def _locked(ids: list[int]) -> list[Trigger]:
    """Less those that are being edited just now, which the next tick takes."""
    states = TriggerState.objects.filter(pk__in=ids).select_for_update(skip_locked=True, of=["self"])
    by_kind = defaultdict(list)
    for trigger_id, kind in states.values_list("pk", "trigger__kind"):
        by_kind[kind].append(trigger_id)
    triggers: list[Trigger] = []
    for kind, members in by_kind.items():
        rows = sources.by_kind[kind].model.objects.filter(pk__in=members)
        triggers += rows.select_related("state", "process", "calendar").prefetch_related("robots")
    return sorted(triggers, key=lambda trigger: (-trigger.priority, trigger.pk))


@dataclass
class Backlog:
    """A trigger's stored events that still want a job."""

    due: int
    firings: int  # those that a newer firing replaces
    first_reason: str
    last_reason: str


class Round:
    def __init__(self, triggers: list[Trigger]) -> None:
        self.triggers, self.now = triggers, timezone.now()
        self.dispatcher = Dispatcher(self.now)
        self.dispatcher.offer_pending()
        self.load = Load(self.dispatcher.fleet, triggers)
        self.new_events: list[Event] = []
        self.started: list[tuple[Trigger, Job, list[Event]]] = []

    def run(self) -> None:
        noticed = self._without_known({trigger.pk: self._notice(trigger) for trigger in self.triggers})
        backlogs = self._backlogs()
        for trigger in self.triggers:
            backlog = backlogs.get(trigger.pk)
            is_clear = self._work_off(trigger, backlog) if backlog and backlog.due else True
            self._admit(trigger, noticed[trigger.pk], backlog, is_clear=is_clear)
            if trigger.source.is_level(trigger):
                self._top_up(trigger, backlog)
            health.after_round(trigger, self.now)
        self._save()

    def _notice(self, trigger: Trigger) -> list[Event]:
        due = trigger.state.next_due
        if due and due <= self.now and not trigger.why_inactive() and not trigger.source.is_level(trigger):
            return trigger.source.notice(trigger, self.now)
        return []

    def _without_known(self, noticed: dict[int, list[Event]]) -> dict[int, list[Event]]:
        keys = {event.key for events in noticed.values() for event in events}
        known = set(Event.objects.filter(trigger__in=noticed, key__in=keys).values_list("trigger", "key"))
        return {pk: [event for event in events if (pk, event.key) not in known] for pk, events in noticed.items()}

    def _backlogs(self) -> dict[int, Backlog]:
        is_due = Q(due_at__lte=self.now)
        rows = Event.objects.filter(trigger__in=self.triggers, due_at__isnull=False).values_list("trigger")
        counts = [Count("pk", filter=is_due), Count("pk", filter=Q(is_durable=False))]
        figures = [*counts, Min("reason", filter=is_due), Max("reason", filter=is_due)]
        return {row[0]: Backlog(*row[1:]) for row in rows.annotate(**{f"n{i}": f for i, f in enumerate(figures)})}

    def _gate(
        self, trigger: Trigger, at: datetime | None = None, *, is_owed: bool = False
    ) -> tuple[admission.Shut | None, Job]:
        job = trigger.new_job(self.now)
        return admission.shut_gate(trigger, self.load.situation(trigger, job), at or self.now, is_owed=is_owed), job

    def _work_off(self, trigger: Trigger, backlog: Backlog) -> bool:
        """Oldest first. Returns whether all that were due have been let through."""
        due = trigger.events.filter(due_at__lte=self.now)
        shut = (self._fill_queue if trigger.to_queue_id else self._start_jobs)(
            trigger, due.order_by(*trigger.source.in_turn(trigger))
        )
        if shut and shut.is_for_good and backlog.firings:
            health.drop_firings(trigger, shut.reason)
        if shut and {backlog.first_reason, backlog.last_reason} != {shut.reason}:
            due.exclude(reason=shut.reason).update(outcome=Outcome.WAITING, reason=shut.reason)
        return bool(shut) or backlog.due <= EVENTS_AT_ONCE

    def _start_jobs(self, trigger: Trigger, due: QuerySet[Event]) -> admission.Shut | None:
        is_owed = trigger.source.is_clock and bool(trigger.ends_at) and not due.filter(is_durable=False).exists()
        shut, job = self._gate(trigger, is_owed=is_owed)
        events = [] if shut else list(due.defer("data").select_related("job")[:EVENTS_AT_ONCE])
        for batch in trigger.source.batches(trigger, events):
            self._start(trigger, job, batch)
            shut, job = self._gate(trigger, is_owed=is_owed)
            if shut:
                break
        return shut

    def _fill_queue(self, trigger: Trigger, due: QuerySet[Event]) -> admission.Shut | None:
        if shut := admission.shut_gate(trigger, self.load.situation(trigger, None), self.now):
            return shut
        runs_left = trigger.max_runs - trigger.state.runs if trigger.max_runs else ITEMS_AT_ONCE
        queueing.enqueue(trigger, events := list(due[: min(runs_left, ITEMS_AT_ONCE)]))
        if len(events) == ITEMS_AT_ONCE:
            request_evaluation(Trigger.objects.filter(pk=trigger.pk))
        return admission.Shut(reason, is_for_good=True) if (reason := trigger.why_inactive()) else None

    def _admit(self, trigger: Trigger, events: list[Event], backlog: Backlog | None, *, is_clear: bool) -> None:
        self.new_events += events
        waiting: Event | None = None
        for event in (event for event in events if not event.outcome):
            shut, job = self._gate(trigger, event.at if event.is_on_time else None, is_owed=event.is_durable)
            shut = shut or (None if is_clear else admission.Shut("Earlier events are ahead of it."))
            if shut:
                event.settle(admission.outcome_at(shut, trigger, event), shut.reason)
            else:
                self._start(trigger, job, [event])
            if not event.is_durable and event.outcome != Outcome.SKIPPED:
                if waiting:
                    waiting.settle(Outcome.SKIPPED, f"{waiting.reason} {health.REPLACED}")
                elif backlog and backlog.firings:
                    health.drop_firings(trigger, health.REPLACED)
                waiting = event if event.outcome == Outcome.WAITING else None

    def _top_up(self, trigger: Trigger, backlog: Backlog | None) -> None:
        state = trigger.state
        state.next_due = state.back_off_until if state.is_backing_off else None
        # A job that could not start is tried again through its own event.
        if state.next_due or state.is_exhausted or (backlog and backlog.firings) or trigger.why_inactive():
            return
        active = self.load.active_jobs(trigger)
        for _ in range(trigger.source.jobs_wanted(trigger, self.now, active) - active):
            shut, job = self._gate(trigger)
            if shut:
                has_ended = trigger.ends_at and trigger.ends_at < self.now
                state.next_due = None if has_ended else self.now + LOOK_AGAIN
                return
            self.new_events.append(event := trigger.new_event(uuid.uuid4().hex, self.now))
            self._start(trigger, job, [event])

    def _start(self, trigger: Trigger, job: Job, events: list[Event]) -> None:
        fleet = self.dispatcher.fleet
        if earlier := next((event.job for event in events if event.job), None):
            job.previous, job.repeats = earlier, earlier.repeats
        is_busy = trigger.when_busy == WhenBusy.LEAST_LOADED and not fleet.free_robot(job)
        if is_busy and (member := self.load.least_loaded(job)):
            job.assign(member.robot)
        self.dispatcher.reserve_slot(job)
        self.load.add(job)
        self.started.append((trigger, job, events))
        for event in events:
            event.settle(Outcome.STARTED, STARTED)
        trigger.state.runs += 1
        trigger.state.last_run = self.now

    def _save(self) -> None:
        self.dispatcher.create(self.load.new_jobs)
        for _, job, events in self.started:
            if stored := [event.pk for event in events if event.pk]:
                Event.objects.filter(pk__in=stored).update(
                    job=job, outcome=Outcome.STARTED, reason=STARTED, due_at=None
                )
            for event in events:
                event.job = job
        Event.objects.bulk_create(self.new_events)
        states = [trigger.state for trigger in self.triggers]
        # An upsert, since bulk_update builds a CASE for each field of each row.
        TriggerState.objects.bulk_create(
            states, update_conflicts=True, unique_fields=["trigger"], update_fields=STATE_FIELDS
        )
        for trigger, job, events in self.started:
            after_start(trigger, job, events, self.dispatcher.fleet)


def after_start(trigger: Trigger, job: Job, events: list[Event], fleet: Fleet) -> None:
    """Once the job, its events and the trigger's state are saved, since it may end the job."""
    if problem := fleet.why_unstartable(job):
        lifecycle.end(job, Status.FAILED, problem, could_not_start=True)
    else:
        trigger.source.after_start(trigger, job, events)
