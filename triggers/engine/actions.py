"""What an operator can do to a trigger, an event or a job. The console and the API both call these."""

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
from robots import manual
from robots.dispatch import Dispatcher, fleet_lock
from robots.models import Job
from triggers.engine import evaluation, planning, reaper, sources, state
from triggers.engine.events import Event, Outcome, replay_key
from triggers.engine.models import Trigger
from triggers.engine.sources import source_of


def start_test(trigger: Trigger, caller: Caller) -> Job:
    """Creates one job now, without the admission checks. It counts toward none of the trigger's limits."""
    if trigger.to_queue_id:
        raise ValidationError("This trigger fills a queue, so it has no job to test.", code="conflict")
    now = timezone.now()
    job = sources.build_job(trigger, now, is_test=True)
    job.requested_by = caller.user
    job.requester_name = caller.name
    data = source_of(trigger).test_data(trigger)
    with fleet_lock():
        dispatcher = Dispatcher()
        dispatcher.submit(job)
        note = f"It is a test by {caller.name}."
        event = trigger.build_event(f"test:{uuid.uuid4().hex}", now, kind="test", data=data, job=job, note=note)
        event.move_to(Outcome.STARTED, evaluation.JOB_CREATED)
        event.save()
        evaluation.on_job_created(trigger, job, [event], dispatcher.fleet)
        audit.record(caller, "tested", trigger)
    return job


@transaction.atomic
def copy(trigger: Trigger, caller: Caller, name: str) -> Trigger:
    """The copy is disabled, since two equal triggers would run everything twice. Secrets are not copied."""
    entry = entry_of(trigger, with_empty=False) | {"name": name, "enabled": False}
    copied = Applier(caller).save_entry(registry.get_list("triggers"), entry, None).subject
    assert isinstance(copied, Trigger)
    return copied


@transaction.atomic
def reset(trigger: Trigger, caller: Caller) -> None:
    """Clears the trigger's count of runs and its last run, and plans it again."""
    trigger.lock()
    source = source_of(trigger)
    with state.locked(trigger):
        now = timezone.now()
        source.before_reset(trigger, now)
        trigger.totals.reset()
        trigger.timer.forget_signature()
        planning.reschedule(trigger, now)
        source.after_reset(trigger, now)
    audit.record(caller, "reset", trigger)
    evaluation.evaluate_on_commit(trigger.pk)


@transaction.atomic
def replay(event: Event, caller: Caller) -> Event:
    """Creates a new event with the old one's data. It goes through the admission checks like any other."""
    if event.trigger is None:
        raise ValidationError("The event's trigger has been deleted.", code="conflict")
    if event.due_at:
        raise ValidationError("This event is still waiting for a job.", code="conflict")
    trigger = event.trigger.specific()
    caller.require(Role.OPERATOR, trigger.folder_id)
    replayed = trigger.build_event(
        replay_key(event.key),
        timezone.now(),
        kind=event.kind,
        title=event.title,
        data=event.data,
        note=f"It is a replay of event {event.pk} ({event.key}) by {caller.name}.",
        is_durable=True,
    )
    replayed.move_to(Outcome.WAITING, trigger.why_new_event_waits())
    replayed.save()
    replayed.share_files(event.files.order_by("pk"))
    source_of(trigger).on_replay(event, replayed)
    audit.record(caller, "replayed", event)
    evaluation.evaluate_on_commit(trigger.pk)
    return replayed


def stop_job(job: Job, caller: Caller, *, interrupt: bool) -> None:
    if reaper.request_end(job, caller.name, interrupt=interrupt):
        audit.record(caller, "interrupted" if interrupt else "stopped", job)


def run_again(job: Job, caller: Caller) -> Event | Job:
    """Replays the job's events and returns the first replay. A job that has none is started again by hand."""
    latest_attempt = job
    while latest_attempt.successors.exists():
        latest_attempt = latest_attempt.successors.latest("pk")
    replays = [replay(event, caller) for event in latest_attempt.events.all() if event.trigger_id]
    if replays:
        return replays[0]
    if job.process is None:
        raise ValidationError("The job's process has been deleted.")
    robot = job.robot if job.target_robots else None
    return manual.start_job(caller, job.process, arguments=job.arguments, priority=job.priority, robot=robot)
