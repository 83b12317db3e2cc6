"""The clock. Beat sends a tick each second, and the tick reads what is due from an index."""

from datetime import datetime, timedelta

from django.db import connection
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from orchestrator.celery import CLOCK_QUEUE, app, run_each, wake
from orchestrator.services.heartbeat import ServiceHeartbeat
from queues.models import Item
from triggers.engine import evaluation, expectations, pauses
from triggers.engine.events import Event
from triggers.engine.state import TriggerState
from triggers.maintenance import periods
from triggers.polling import runner
from triggers.queue.models import QueueTrigger

# Further than the next tick, and not so far that the broker would deliver the message twice.
LOOK_AHEAD = timedelta(seconds=1.5)
MAX_POLLS = 200


@app.task(name="triggers.tick")
def tick() -> None:
    ServiceHeartbeat.beat(ServiceHeartbeat.SCHEDULER)
    # Maintenance first, so that it holds a trigger that is due in the same instant.
    run_each([periods.keep_up, pauses.end_those_that_are_over, fire_due, advance_waiting, look_ahead])


def _not_put_off(now: datetime, path: str = "") -> Q:
    return Q(**{f"{path}put_off_until": None}) | Q(**{f"{path}put_off_until__lte": now})


def fire_due() -> bool:
    now = timezone.now()
    due = TriggerState.objects.filter(_not_put_off(now), next_due__lte=now)
    ids = list(due.order_by("-trigger__priority").values_list("pk", flat=True))
    evaluation.advance(ids)
    return bool(ids)


def advance_waiting() -> None:
    now = timezone.now()
    awake = _not_put_off(now, "trigger__state__") & Q(trigger__enabled=True, trigger__state__failure="")
    waiting = Event.objects.filter(awake, due_at__isnull=False, due_at__lte=now)
    evaluation.advance(list(waiting.values_list("trigger", flat=True).distinct()))


@app.task(name="triggers.watch_queues")
def watch_queues() -> None:
    """A safety net. Whatever changes a queue's depth has already woken its triggers."""
    has_items = Exists(Item.objects.filter(queue=OuterRef("queue"), is_available=True))
    evaluation.request_evaluation(
        QueueTrigger.objects.filter(has_items | Q(complete_when_empty=True), state__is_exhausted=False)
    )


def look_ahead() -> None:
    now = timezone.now()
    soon = TriggerState.objects.filter(next_due__gt=now, next_due__lte=now + LOOK_AHEAD)
    for instant in soon.order_by("next_due").values_list("next_due", flat=True).distinct()[:10]:
        wake(fire.name, queue=CLOCK_QUEUE, eta=instant, expires=now + 4 * LOOK_AHEAD)


@app.task(name="triggers.fire")
def fire() -> None:
    """Arrives at an instant when something is due. The database decides what, so a repeat is harmless."""
    if fire_due():
        look_ahead()


@app.task(name="triggers.watch_expectations")
def watch_expectations() -> None:
    expectations.watch()


@app.task(name="triggers.send_polls")
def send_polls() -> None:
    for subject in runner.due().order_by("due_at").values_list("pk", flat=True)[:MAX_POLLS]:
        wake(poll.name, subject, expires=2)


@app.task(name="triggers.poll")
def poll(subject: str) -> None:
    """On the queue for polls. The lease decides, so a repeat is harmless."""
    try:
        runner.run(subject)
    finally:
        connection.close()  # There are more of these threads than the database should keep connections for.
