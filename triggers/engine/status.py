"""A trigger's status, worked out by the database so that lists can filter on it."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from django.db import models
from django.db.models import Case, Exists, F, OuterRef, Q, Value, When
from django.db.models.functions import Cast, Concat
from django.utils import timezone

from robots.models import ACTIVE, Job, MaintenancePeriod
from triggers.engine.events import Event
from triggers.engine.models import ORIGIN_PREFIX, Trigger
from triggers.polling.models import PollState, polls_of

OVERDUE_AFTER = timedelta(minutes=1)


class TriggerStatus(models.TextChoices):
    IDLE = "idle"
    RUNNING = "running"
    PAUSED = "paused"
    FAILED = "failed"
    COMPLETED = "completed"


def origin_of(key: Any) -> Concat:
    return Concat(Value(ORIGIN_PREFIX), Cast(key, models.CharField()))


def with_status(triggers: models.QuerySet[Any]) -> models.QuerySet[Any]:
    now = timezone.now()
    busy = Job.objects.filter(status__in=ACTIVE).values("origin")
    waiting = Event.objects.filter(trigger=OuterRef("pk"), due_at__isnull=False)
    is_over = Q(max_runs__gt=0, state__runs__gte=F("max_runs")) | Q(ends_at__lt=now)
    annotated: models.QuerySet[Any] = triggers.alias(origin_key=origin_of("pk")).annotate(
        status=Case(
            When(enabled=False, then=Value(TriggerStatus.PAUSED)),
            When(~Q(state__failure=""), then=Value(TriggerStatus.FAILED)),
            When(origin_key__in=busy, then=Value(TriggerStatus.RUNNING)),
            When(is_over, then=Value(TriggerStatus.COMPLETED)),
            When(Q(state__is_exhausted=True) & ~Exists(waiting), then=Value(TriggerStatus.COMPLETED)),
            default=Value(TriggerStatus.IDLE),
            output_field=models.CharField(),
        )
    )
    return annotated


def overdue() -> Q:
    return Q(state__next_due__lt=timezone.now() - OVERDUE_AFTER)


def shown_states(triggers: Sequence[Any]) -> list[dict[str, Any]]:
    """For triggers of their own kind that came through `with_status`."""
    polls = polls_of([trigger.source.polled(trigger) for trigger in triggers])
    polls_rest = any(polls) and MaintenancePeriod.objects.on_whole_server(timezone.now()).exists()
    return [_shown_state(trigger, poll, polls_rest=polls_rest) for trigger, poll in zip(triggers, polls, strict=True)]


def _shown_state(trigger: Any, poll: PollState | None, *, polls_rest: bool) -> dict[str, Any]:
    state = trigger.state
    try:
        rule, next_run = trigger.source.describe(trigger), trigger.source.next_run(trigger)
    except Exception:  # Its own last_error says what is wrong. It must not take a whole list down.
        rule, next_run = "Its rule cannot be read", state.next_due
    is_polled = poll is not None and trigger.is_listening
    is_under_way = poll is not None and poll.leased_until is not None and poll.leased_until > timezone.now()
    due = poll.due_at if poll and is_polled and not (is_under_way or polls_rest) else state.next_due
    return {
        "kind": trigger.kind,
        "rule": rule,
        "status": trigger.status,
        "overdue": bool(due and due < timezone.now() - OVERDUE_AFTER),
        "last_run": state.last_run,
        "next_run": next_run,
        "polling": poll.status if poll and is_polled else None,
        "last_good_poll": poll and poll.last_good_at,
        "last_error": state.failure or (poll.last_error if poll and is_polled else "") or state.last_error or None,
    }


def run_time_state(triggers: Sequence[Trigger]) -> list[dict[str, Any]]:
    fresh = with_status(Trigger.objects.select_related("state").only("pk", "state")).in_bulk(
        [each.pk for each in triggers]
    )
    for trigger in triggers:
        trigger._state.fields_cache["state"] = fresh[trigger.pk].state
        vars(trigger)["status"] = fresh[trigger.pk].status
    return shown_states(triggers)
