"""What an operator can do to a trigger, from the console and the API alike."""

import uuid

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from orchestrator.access import audit
from orchestrator.access.caller import Caller
from orchestrator.access.models import Role
from orchestrator.editing import registry
from orchestrator.editing.apply import Applier
from orchestrator.editing.entries import entry_of
from robots.dispatch import Dispatcher, fleet_lock
from robots.models import Job
from triggers.engine import evaluation, health
from triggers.engine.events import Event, Outcome, replay_key
from triggers.engine.models import Trigger
from triggers.engine.state import TriggerState


def test(trigger: Trigger, caller: Caller) -> Job:
    """One job now, past every gate. It counts toward nothing."""
    if trigger.to_queue_id:
        raise ValidationError("It fills a queue, so it has no job to test.", code="conflict")
    now = timezone.now()
    job = trigger.new_job(now, is_test=True)
    job.requested_by, job.requester_name = caller.user, caller.name
    data = trigger.source.test_event(trigger)
    with fleet_lock():
        dispatcher = Dispatcher()
        dispatcher.submit(job)
        fields = {"outcome": Outcome.STARTED, "reason": evaluation.STARTED, "note": f"It is a test by {caller.name}."}
        event = trigger.new_event(f"test:{uuid.uuid4().hex}", now, kind="test", data=data, job=job, **fields)
        event.save()
        evaluation.after_start(trigger, job, [event], dispatcher.fleet)
        audit.record(caller, "tested", trigger)
    return job


@transaction.atomic
def copy(trigger: Trigger, caller: Caller, name: str) -> Trigger:
    """Disabled, since two alike would run everything twice. Secrets are not copied."""
    entry = entry_of(trigger, with_empty=False) | {"name": name, "enabled": False}
    copied = Applier(caller).put(registry.named("triggers"), entry, None).subject
    assert isinstance(copied, Trigger)
    return copied


@transaction.atomic
def reset(trigger: Trigger, caller: Caller) -> None:
    trigger.lock()
    state, now = TriggerState.lock(trigger), timezone.now()
    if state.next_due is None:  # Only then can a firing of the past come round again.
        state.generation, state.ledger = state.generation + 1, {}
    state.runs, state.last_run, state.signature = 0, None, ""
    health.keep_course(trigger, now)
    trigger.source.restart(trigger, now)
    state.save()
    audit.record(caller, "reset", trigger)
    evaluation.advance_on_commit(trigger.pk)


@transaction.atomic
def replay(event: Event, caller: Caller) -> Event:
    """A new event with the old one's data. It passes the gates like any other."""
    if event.trigger is None:
        raise ValidationError("Its trigger has been deleted.", code="conflict")
    if event.due_at:
        raise ValidationError("It has not had its turn yet.", code="conflict")
    trigger, now = event.trigger, timezone.now()
    caller.require(Role.OPERATOR, trigger.folder_id)
    again = trigger.new_event(
        replay_key(event.key),
        now,
        kind=event.kind,
        title=event.title,
        data=event.data,
        note=f"It is a replay of event {event.pk} ({event.key}) by {caller.name}.",
        is_durable=True,
    )
    again.settle(Outcome.WAITING, trigger.why_new_event_waits())
    again.save()
    again.share_files(event.files)
    trigger.source.after_replay(event, again)
    audit.record(caller, "replayed", event)
    evaluation.advance_on_commit(trigger.pk)
    return again
