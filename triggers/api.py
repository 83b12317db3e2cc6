import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from django.core.exceptions import ValidationError
from django.http import HttpRequest
from ninja import Query, Router, Status
from pydantic import Field

from orchestrator.access import audit
from orchestrator.access.caller import caller_of
from orchestrator.access.models import Role
from orchestrator.api import crud
from orchestrator.api.requests import Body, Id, Json, Paging, fetch, fetch_named, page
from orchestrator.config.fields import clean_name
from orchestrator.times.notation import in_zone, parse_datetime
from robots.api import jobs
from triggers.connector.polling import test_connection
from triggers.engine import actions, pauses
from triggers.engine.explain import explain
from triggers.models import Connection, Event, Outcome, ScheduleTrigger, Trigger, WebhookTrigger
from triggers.schedule import actions as schedule_actions
from triggers.webhook import actions as webhook_actions

router = Router(tags=["triggers"])


class NextRun(Body):
    at: str


class Disable(Body):
    reason: str = Field(default="", max_length=300)
    until: str | None = None


class Copy(Body):
    name: str


class Range(Body):
    start: str
    end: str


def _trigger(request: HttpRequest, name: str, role: Role = Role.OPERATOR) -> Any:
    return fetch_named(request, Trigger.objects.all(), role, name).specific()


def _schedule(request: HttpRequest, name: str) -> ScheduleTrigger:
    if not isinstance(trigger := _trigger(request, name), ScheduleTrigger):
        raise ValidationError("Only a schedule can do this.", code="conflict")
    return trigger


def _moment(trigger: Trigger, field: str, text: str) -> datetime:
    try:
        return in_zone(parse_datetime(text), trigger.zone)
    except ValidationError as error:
        raise ValidationError({field: error}) from None


@router.post("/triggers/{name}/test", response={201: Json})
def test_trigger(request: HttpRequest, name: str) -> Status[Json]:
    """Creates one job now, also when it is paused or outside its hours."""
    return Status(201, jobs.shown([actions.test(_trigger(request, name), caller_of(request))])[0])


@router.post("/triggers/{name}/enable")
def enable_trigger(request: HttpRequest, name: str, skip_backlog: bool = False) -> Json:
    """The data that came meanwhile runs, unless it is skipped."""
    pauses.enable(trigger := _trigger(request, name), caller_of(request), skip_backlog=skip_backlog)
    return crud.shown([trigger])[0]


@router.post("/triggers/{name}/disable")
def disable_trigger(request: HttpRequest, name: str, body: Disable | None = None) -> Json:
    trigger, pause = _trigger(request, name), body or Disable()
    pauses.disable(
        trigger, caller_of(request), pause.reason, _moment(trigger, "until", pause.until) if pause.until else None
    )
    return crud.shown([trigger])[0]


@router.post("/triggers/{name}/copy", response={201: Json})
def copy_trigger(request: HttpRequest, name: str, body: Copy) -> Status[Json]:
    return Status(
        201, crud.shown([actions.copy(_trigger(request, name, Role.EDITOR), caller_of(request), body.name)])[0]
    )


@router.get("/triggers/{name}/explain")
def explain_trigger(request: HttpRequest, name: str, at: str = "") -> Json:
    """Why it is not running now, or with `at`, why it did not run then."""
    trigger = _trigger(request, name, Role.VIEWER)
    # An offset's + that was not escaped arrives as a space.
    reasons = explain(trigger, _moment(trigger, "at", re.sub(r"(T\S+) (\d\d:\d\d)$", r"\1+\2", at)) if at else None)
    return {"reason": " ".join(reasons), "reasons": reasons}


@router.post("/triggers/{name}/reset")
def reset_trigger(request: HttpRequest, name: str) -> Json:
    """Clears its last run and its count of runs. A one-time schedule that is past fires again at once."""
    actions.reset(trigger := _trigger(request, name), caller_of(request))
    return crud.shown([trigger])[0]


@router.post("/triggers/{name}/next-run")
def set_next_run(request: HttpRequest, name: str, body: NextRun) -> Json:
    trigger = _schedule(request, name)
    schedule_actions.set_next_run(trigger, _moment(trigger, "at", body.at))
    audit.record(caller_of(request), "set the next run of", trigger, {"next_run": (None, body.at)})
    return crud.shown([trigger])[0]


@router.post("/triggers/{name}/backfill")
def backfill(request: HttpRequest, name: str, body: Range) -> Json:
    trigger = _schedule(request, name)
    added = schedule_actions.backfill(trigger, _moment(trigger, "start", body.start), _moment(trigger, "end", body.end))
    audit.record(caller_of(request), "backfilled", trigger, {"range": (body.start, body.end)})
    return {"events": added}


@router.post("/triggers/{name}/secret")
def new_secret(request: HttpRequest, name: str) -> Json:
    """Gives a webhook a new secret, and shows it this once."""
    if not isinstance(trigger := _trigger(request, name, Role.EDITOR), WebhookTrigger):
        raise ValidationError("Only a webhook has a secret.", code="conflict")
    webhook_actions.new_secret(trigger, caller_of(request))
    return {"secret": trigger.secret}


@router.post("/connections/{name}/test")
def test_connection_route(request: HttpRequest, name: str) -> Json:
    return {"detail": test_connection(fetch_named(request, Connection.objects.all(), Role.OPERATOR, name))}


def shown_events(events: Sequence[Event]) -> list[Json]:
    return [
        {
            "id": event.pk,
            "trigger": event.trigger_name,
            "reason": event.explanation,
            "job": event.job_id,
            "item": event.item_id,
        }
        | {name: getattr(event, name) for name in ("key", "kind", "at", "title", "outcome", "count", "failed_attempts")}
        | {"next_attempt_at": event.due_at if event.outcome == Outcome.FAILED else None}
        for event in events
    ]


@router.get("/events")
def list_events(request: HttpRequest, paging: Query[Paging], trigger: str = "", outcome: str = "") -> Json:
    if outcome and outcome not in Outcome.values:
        raise ValidationError({"outcome": f"{outcome!r} is not one of {', '.join(Outcome.values)}."})
    filters = {
        name: value for name, value in {"trigger_name": clean_name(trigger), "outcome": outcome}.items() if value
    }
    events = caller_of(request).restrict(Event.objects.filter(**filters).defer("data"))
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
