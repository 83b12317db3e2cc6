"""What needs a person."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any, NamedTuple

from django.apps import apps
from django.db.models import Count, Q, QuerySet
from django.utils import timezone

from orchestrator.access.caller import Caller
from orchestrator.console.display import list_url
from orchestrator.incidents.models import Alert
from orchestrator.services.heartbeat import ServiceHeartbeat
from orchestrator.text.words import pluralize
from queues.models import Item, ItemStatus
from robots.models import Job, MaintenancePeriod, Robot, Status
from robots.presence import offline_robots
from triggers.engine import status
from triggers.engine.models import Trigger
from triggers.polling.models import Polled, PollState

MAX_OF_A_KIND = 5
NOTHING_STARTS = "No job starts until somebody ends it."
LOST_IS_SHOWN_FOR = timedelta(days=7)


class Incident(NamedTuple):
    status: str
    what: str
    url: str
    why: str = ""


def _some(rows: QuerySet[Any] | list[Any], label: str, noun: str, why: Any, more_url: str) -> Iterator[Incident]:
    first = list(rows[: MAX_OF_A_KIND + 1])
    yield from (
        Incident(label, f"{noun} {row}".strip(), row.get_absolute_url(), why(row)) for row in first[:MAX_OF_A_KIND]
    )
    if len(first) > MAX_OF_A_KIND:
        yield Incident(label, "And more like these", more_url)


def open_incidents(caller: Caller) -> Iterator[Incident]:
    if not ServiceHeartbeat.is_alive(ServiceHeartbeat.SCHEDULER):
        yield Incident("offline", "The scheduler", "", "No trigger fires until it runs again. Try: orchestrator doctor")
    endless = MaintenancePeriod.objects.on_whole_server(timezone.now()).filter(ends_at=None)
    yield from _some(caller.restrict(endless), "maintenance", "", lambda _: NOTHING_STARTS, list_url(MaintenancePeriod))
    triggers = caller.restrict(Trigger.objects.filter(enabled=True).select_related("health").order_by("name"))
    failed = triggers.exclude(health__failure="")
    yield from _some(failed, "failed", "Trigger", lambda t: t.health.failure, list_url(Trigger, status="failed"))
    late = triggers.filter(status.is_overdue())
    yield from _some(
        late,
        "overdue",
        "Trigger",
        lambda t: t.health.last_error or "Its next run is more than a minute past.",
        list_url(Trigger, status="overdue"),
    )
    # The next success clears the error.
    failing = triggers.filter(health__failure="").exclude(health__last_error="").exclude(status.is_overdue())
    yield from _some(failing, "failing", "Trigger", lambda t: t.health.last_error, list_url(Trigger))
    yield from _failing_polls(caller)
    offline = offline_robots(caller.restrict(Robot.objects.order_by("name")))
    yield from _some(
        offline,
        "offline",
        "Robot",
        lambda r: "" if r.state.last_heartbeat else "It has never connected.",
        list_url(Robot),
    )
    lost = Job.objects.filter(status=Status.LOST, created_at__gt=timezone.now() - LOST_IS_SHOWN_FOR, successors=None)
    yield from _some(
        caller.restrict(lost).order_by("-pk"), "lost", "", lambda job: job.reason, list_url(Job, status__exact="lost")
    )
    abandoned = caller.restrict(Item.objects.filter(status=ItemStatus.ABANDONED)).values_list("queue", "queue__name")
    for queue_id, name, count in abandoned.annotate(Count("pk")).order_by("queue__name")[:MAX_OF_A_KIND]:
        url = list_url(Item, queue__id__exact=queue_id, status__exact=ItemStatus.ABANDONED)
        yield Incident(
            "abandoned", f"{pluralize(count, 'item')} in {name}", url, "Their work may or may not have been done."
        )
    silent = Q(key__endswith=":expected") | Q(key__endswith=":no-data") | Q(key__startswith="silent:")
    for alert in caller.restrict(Alert.objects.filter(silent, ended_at=None)).order_by("-pk")[:MAX_OF_A_KIND]:
        yield Incident("overdue", alert.title, alert.link, alert.detail)


def _failing_polls(caller: Caller) -> Iterator[Incident]:
    errors = dict(PollState.objects.exclude(last_error="").values_list("subject", "last_error"))
    for model in (model for model in apps.get_models() if issubclass(model, Polled)):
        ids = [
            key for subject in errors for label, _, key in [subject.partition(":")] if label == model._meta.label_lower
        ]
        rows = caller.restrict(model._default_manager.filter(pk__in=ids).order_by("name"))
        yield from _some(
            rows,
            "failing",
            str(model._meta.verbose_name).capitalize(),
            lambda row: errors[row.poll_subject],
            list_url(model),
        )
