"""For Prometheus. All are gauges read from the database, so every server gives the same answer."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import Any

from django.db.models import Count, Min, QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.views.decorators.http import require_GET
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from orchestrator.access.caller import Caller
from orchestrator.api.auth import Bearer
from orchestrator.models import Alert, ServiceHeartbeat
from queues.models import UNSETTLED, Item, Queue
from robots.fleet import Fleet
from robots.models import ACTIVE, Job, Robot, Status
from triggers.engine import status
from triggers.engine.events import Event
from triggers.engine.models import Trigger


def _gauge(name: str, meaning: str, value: float) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"orchestrator_{name}", meaning, value)


def _labelled(name: str, meaning: str, labels: list[str], rows: Iterable[tuple[Any, ...]]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"orchestrator_{name}", meaning, labels=labels)
    for *values, count in rows:
        family.add_metric(values, count)
    return family


def _by_status(jobs: QuerySet[Job], statuses: Iterable[str]) -> Iterable[tuple[str, int]]:
    return (dict.fromkeys(map(str, statuses), 0) | dict(jobs.values_list("status").annotate(Count("pk")))).items()


class Metrics(Collector):
    def __init__(self, caller: Caller) -> None:
        self.visible = caller.restrict

    def collect(self) -> Iterator[GaugeMetricFamily]:
        now, visible = timezone.now(), self.visible
        yield _gauge(
            "scheduler_up", "1 while triggers are being fired.", ServiceHeartbeat.is_alive(ServiceHeartbeat.SCHEDULER)
        )
        active = visible(Job.objects.filter(status__in=ACTIVE))
        yield _labelled("jobs_active", "Pending and running jobs.", ["status"], _by_status(active, ACTIVE))
        today = visible(Job.objects.filter(created_at__gt=now - timedelta(days=1)))
        yield _labelled("jobs_last_day", "Jobs created in 24 hours.", ["status"], _by_status(today, Status.values))
        oldest = active.filter(status=Status.PENDING).aggregate(at=Min("created_at"))["at"] or now
        yield _gauge("oldest_pending_job_seconds", "How long it has waited.", (now - oldest).total_seconds())
        waiting = visible(Event.objects.open())
        yield _gauge("events_waiting", "Events that still want a job.", waiting.count())
        triggers = visible(Trigger.objects.filter(enabled=True))
        yield _gauge("triggers_failed", "Triggers that have stopped.", triggers.filter(status.HAS_FAILED).count())
        yield _gauge(
            "triggers_overdue", "Triggers whose next run is past.", triggers.filter(status.is_overdue()).count()
        )
        yield _gauge("alerts_open", "Alerts with no all-clear.", visible(Alert.objects.filter(ended_at=None)).count())
        fleet, robots = Fleet(), visible(Robot.objects.all()).values_list("pk", flat=True)
        statuses = Counter(fleet.status_of(fleet.loads[pk]) for pk in robots if pk in fleet.loads)
        yield _labelled("robots", "Robots.", ["status"], statuses.items())
        items = visible(Item.objects.filter(status__in=UNSETTLED))
        found = {(queue, state): n for queue, state, n in items.values_list("queue", "status").annotate(Count("pk"))}
        queues = visible(Queue.objects.all()).values_list("pk", "folder__name", "name")
        counts = ((*names, str(state), found.get((pk, state), 0)) for pk, *names in queues for state in UNSETTLED)
        yield _labelled("items", "Unsettled queue items.", ["folder", "queue", "status"], counts)


@require_GET
def metrics(request: HttpRequest) -> HttpResponse:
    caller = Bearer(even_if_suspended=True)(request)
    if not (caller and caller.user):
        return HttpResponse("Give a user's API token.\n", "text/plain", 401, headers={"WWW-Authenticate": "Bearer"})
    return HttpResponse(generate_latest(Metrics(caller)), CONTENT_TYPE_LATEST)
