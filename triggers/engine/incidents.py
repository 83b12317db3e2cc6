"""The incidents about a trigger and its events. Those about its jobs are in `job_incidents`."""

from orchestrator.incidents import tracking
from orchestrator.incidents.models import WORK_KINDS, Incident, Kind
from orchestrator.incidents.tracking import Problem
from triggers.engine.events import Event
from triggers.engine.models import Trigger


def key_of(trigger: Trigger, topic: str) -> str:
    return f"{trigger.origin}:{topic}"


def report(trigger: Trigger, kind: Kind, topic: str, title: str, detail: str = "") -> None:
    """A trigger has at most one open incident on each topic."""
    tracking.report(Problem(key_of(trigger, topic), kind, trigger.incident_subject, title, detail))


def resolve(trigger: Trigger, topic: str) -> None:
    tracking.resolve(key_of(trigger, topic))


def on_trigger_saved(trigger: Trigger) -> None:
    incidents = Incident.objects.filter(subject=trigger.origin)
    incidents.exclude(trigger_name=trigger.name).update(trigger_name=trigger.name)
    # An incident about a job or an event stays in their folder, as they do.
    conditions = incidents.filter(is_current=True, job_id=None).exclude(kind__in=WORK_KINDS)
    conditions.exclude(folder=trigger.folder_id).update(folder=trigger.folder_id)


def on_trigger_deleted(trigger: Trigger) -> None:
    """Work that was left undone stays open. Deleting the trigger has not done it."""
    conditions = Incident.objects.filter(subject=trigger.origin).exclude(kind__in=WORK_KINDS)
    tracking.dismiss_silently(conditions, "The trigger was deleted.")


def report_failed_event(trigger: Trigger, event: Event) -> None:
    """The event is saved, and its data cannot be read or queued. A replay that fails keeps its original's incident."""
    title = f"An event of {trigger.name} failed"
    detail = f"{event.title}: {event.reason}" if event.title else event.reason
    subject = trigger.incident_subject
    problem = Problem(f"event:{event.pk}", Kind.EVENT_FAILED, subject, title, detail, error=event.reason)
    if not event.incident_id or not tracking.update(event.incident_id, problem):
        event.incident = tracking.report(problem)
        event.save(update_fields=["incident"])


def count_unseen_event(trigger: Trigger, reason: str) -> Incident:
    title = f"{trigger.name} has found work that may or may not be wanted"
    detail = f"{reason} Retry runs it. Dismiss leaves it skipped."
    problem = Problem(key_of(trigger, "unseen"), Kind.UNSEEN_WORK, trigger.incident_subject, title, detail)
    return tracking.report(problem, count=1)
