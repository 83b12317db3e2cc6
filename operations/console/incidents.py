"""Finds the open incidents, which are the problems that a person must deal with."""

from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple

from django.apps import apps
from django.db.models import Count, Q, QuerySet
from django.utils import timezone

from orchestrator.access.caller import Caller
from orchestrator.config.models import ConfigModel
from orchestrator.console.display import list_url
from orchestrator.incidents.models import Alert
from orchestrator.services.heartbeat import ServiceHeartbeat
from orchestrator.text.words import pluralize
from queues.models import Item, ItemStatus
from robots.models import Job, MaintenancePeriod, Robot, Status
from robots.presence import offline_robots
from triggers.engine.models import Trigger
from triggers.engine.status import is_overdue
from triggers.polling.models import PollState

MAX_SIMILAR_INCIDENTS = 5
FETCH_LIMIT = MAX_SIMILAR_INCIDENTS + 1  # The extra row tells whether there are more.
MAX_LOST_JOB_AGE = timedelta(days=7)


class Incident(NamedTuple):
    status: str  # The text of its badge.
    what: str
    url: str
    why: str = ""


def open_incidents(caller: Caller) -> Iterator[Incident]:
    """Yields the incidents that the caller may see. The dashboard and the doctor both show them."""
    if not ServiceHeartbeat.is_alive(ServiceHeartbeat.SCHEDULER):
        why = "No trigger fires until the scheduler runs again. To find the cause, run: orchestrator doctor"
        yield Incident("offline", "The scheduler", "", why)
    yield from _maintenance_without_end(caller)
    yield from _failed_triggers(caller)
    yield from _overdue_triggers(caller)
    yield from _failing_triggers(caller)
    yield from _failing_polls(caller)
    yield from _offline_robots(caller)
    yield from _lost_jobs(caller)
    yield from _abandoned_items(caller)
    yield from _silence_alerts(caller)


def _truncate(incidents: list[Incident], more_url: str) -> list[Incident]:
    """Keeps the first of some similar incidents, and replaces the rest by one link to their list."""
    if len(incidents) <= MAX_SIMILAR_INCIDENTS:
        return incidents
    link_to_rest = Incident(incidents[0].status, "And more like these", more_url)
    return [*incidents[:MAX_SIMILAR_INCIDENTS], link_to_rest]


def _maintenance_without_end(caller: Caller) -> list[Incident]:
    periods = caller.restrict(MaintenancePeriod.objects.on_whole_server(timezone.now()).filter(ends_at=None))
    why = "No job starts until somebody ends it."
    incidents = []
    for period in periods[:FETCH_LIMIT]:
        incidents.append(Incident("maintenance", str(period), period.get_absolute_url(), why))
    return _truncate(incidents, list_url(MaintenancePeriod))


def _enabled_triggers(caller: Caller) -> QuerySet[Trigger]:
    return caller.restrict(Trigger.objects.filter(enabled=True).select_related("health").order_by("name"))


def _trigger_incident(status: str, trigger: Trigger, why: str) -> Incident:
    return Incident(status, f"Trigger {trigger}", trigger.get_absolute_url(), why)


def _failed_triggers(caller: Caller) -> list[Incident]:
    triggers = _enabled_triggers(caller).exclude(health__failure="")
    incidents = [_trigger_incident("failed", trigger, trigger.health.failure) for trigger in triggers[:FETCH_LIMIT]]
    return _truncate(incidents, list_url(Trigger, status="failed"))


def _overdue_triggers(caller: Caller) -> list[Incident]:
    incidents = []
    for trigger in _enabled_triggers(caller).filter(is_overdue())[:FETCH_LIMIT]:
        why = trigger.health.last_error or "Its next run is more than a minute late."
        incidents.append(_trigger_incident("overdue", trigger, why))
    return _truncate(incidents, list_url(Trigger, status="overdue"))


def _failing_triggers(caller: Caller) -> list[Incident]:
    """These triggers have an error but still fire. Their next success clears the error."""
    triggers = _enabled_triggers(caller).exclude(health__last_error="")
    # Failed and overdue triggers are listed already.
    triggers = triggers.filter(health__failure="").exclude(is_overdue())
    incidents = []
    for trigger in triggers[:FETCH_LIMIT]:
        incidents.append(_trigger_incident("failing", trigger, trigger.health.last_error))
    return _truncate(incidents, list_url(Trigger))


def _failing_polls(caller: Caller) -> Iterator[Incident]:
    # A poll's subject is a model's label and an id, such as "mailwatch.mailbox:3".
    errors_by_model: dict[str, dict[int, str]] = {}
    for subject, error in PollState.objects.exclude(last_error="").values_list("subject", "last_error"):
        model_label, _, object_id = subject.partition(":")
        errors_by_model.setdefault(model_label, {})[int(object_id)] = error

    for model in apps.get_models():
        errors_by_id = errors_by_model.get(model._meta.label_lower)
        if errors_by_id and issubclass(model, ConfigModel):
            yield from _failing_polls_of(caller, model, errors_by_id)


def _failing_polls_of(caller: Caller, model: type[ConfigModel], errors_by_id: dict[int, str]) -> list[Incident]:
    noun = str(model._meta.verbose_name).capitalize()
    rows = caller.restrict(model._default_manager.filter(pk__in=errors_by_id).order_by("name"))
    incidents = []
    for row in rows[:FETCH_LIMIT]:
        incidents.append(Incident("failing", f"{noun} {row}", row.get_absolute_url(), errors_by_id[row.pk]))
    return _truncate(incidents, list_url(model))


def _offline_robots(caller: Caller) -> list[Incident]:
    robots = offline_robots(caller.restrict(Robot.objects.order_by("name")))
    incidents = []
    for robot in robots[:FETCH_LIMIT]:
        why = "" if robot.state.last_heartbeat else "It has never connected."
        incidents.append(Incident("offline", f"Robot {robot}", robot.get_absolute_url(), why))
    return _truncate(incidents, list_url(Robot))


def _lost_jobs(caller: Caller) -> list[Incident]:
    """A lost job is no longer an incident once it has been run again, or is older than MAX_LOST_JOB_AGE."""
    jobs = Job.objects.filter(status=Status.LOST, created_at__gt=timezone.now() - MAX_LOST_JOB_AGE, successors=None)
    incidents = []
    for job in caller.restrict(jobs).order_by("-pk")[:FETCH_LIMIT]:
        incidents.append(Incident("lost", str(job), job.get_absolute_url(), job.reason))
    return _truncate(incidents, list_url(Job, status__exact=Status.LOST))


def _abandoned_items(caller: Caller) -> Iterator[Incident]:
    """Yields one incident for each queue that has abandoned items."""
    items = caller.restrict(Item.objects.filter(status=ItemStatus.ABANDONED))
    counts = items.values_list("queue", "queue__name").annotate(Count("pk")).order_by("queue__name")
    for queue_id, queue_name, count in counts[:MAX_SIMILAR_INCIDENTS]:
        what = f"{pluralize(count, 'item')} in {queue_name}"
        url = list_url(Item, queue__id__exact=queue_id, status__exact=ItemStatus.ABANDONED)
        yield Incident("abandoned", what, url, "Their work may or may not have been done.")


def _silence_alerts(caller: Caller) -> Iterator[Incident]:
    """Yields the open alerts about a success, data or a job's output that was expected and has not come."""
    is_about_silence = Q(key__endswith=":expected") | Q(key__endswith=":no-data") | Q(key__startswith="silent:")
    alerts = caller.restrict(Alert.objects.filter(is_about_silence, ended_at=None))
    for alert in alerts.order_by("-pk")[:MAX_SIMILAR_INCIDENTS]:
        yield Incident("overdue", alert.title, alert.link, alert.detail)
