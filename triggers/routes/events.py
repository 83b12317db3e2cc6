"""Reading and replaying events through the API."""

from collections.abc import Sequence

from django.core.exceptions import ValidationError
from django.http import HttpRequest
from ninja import Query, Router, Status

from orchestrator.access.caller import caller_of
from orchestrator.access.models import Role
from orchestrator.api.requests import Id, Json, Paging, fetch, page
from orchestrator.config.fields import clean_name
from robots.api import jobs
from triggers.engine import actions
from triggers.engine.events import REPORTED_OUTCOMES, WAITING_OUTCOMES, Event, Outcome, reported_outcome

router = Router(tags=["triggers"])


def shown_events(events: Sequence[Event]) -> list[Json]:
    return [
        {
            "id": event.pk,
            "trigger": event.trigger_name,
            "outcome": reported_outcome(event.outcome),
            "reason": event.explanation,
            "job": event.job_id,
            "item": event.item_id,
        }
        | {name: getattr(event, name) for name in ("key", "kind", "at", "title", "count", "failed_attempts")}
        | {"next_attempt_at": event.due_at if event.outcome == Outcome.FAILED else None}
        for event in events
    ]


@router.get("/events")
def list_events(request: HttpRequest, paging: Query[Paging], trigger: str = "", outcome: str = "") -> Json:
    if outcome and outcome not in REPORTED_OUTCOMES:
        raise ValidationError({"outcome": f"{outcome!r} is not one of {', '.join(REPORTED_OUTCOMES)}."})
    events = caller_of(request).restrict(Event.objects.defer("data"))
    if clean_name(trigger):
        events = events.filter(trigger_name=clean_name(trigger))
    if outcome:
        events = events.filter(outcome__in=WAITING_OUTCOMES if outcome == Outcome.WAITING else [outcome])
    return page(events, paging, shown_events, newest_first=("-at", "-pk"))


@router.get("/events/{event_id}")
def read_event(request: HttpRequest, event_id: Id) -> Json:
    event = fetch(request, Event.objects.all(), Role.VIEWER, pk=event_id)
    return shown_events([event])[0] | {"data": event.data, "attempts": jobs.shown(event.attempts(caller_of(request)))}


@router.post("/events/{event_id}/replay", response={201: Json})
def replay_event(request: HttpRequest, event_id: Id) -> Status[Json]:
    again = actions.replay(fetch(request, Event.objects.all(), Role.OPERATOR, pk=event_id), caller_of(request))
    again.refresh_from_db()
    return Status(201, shown_events([again])[0])
