"""The API routes that only a schedule has."""

from django.core.exceptions import ValidationError
from django.http import HttpRequest
from ninja import Router

from orchestrator.access import audit
from orchestrator.access.caller import caller_of
from orchestrator.api import crud
from orchestrator.api.requests import Body, Json
from triggers.routes.triggers import fetch_trigger, parse_in_zone
from triggers.schedule import actions as schedule_actions
from triggers.schedule.models import ScheduleTrigger

router = Router(tags=["triggers"])


class NextRun(Body):
    at: str


class Range(Body):
    start: str
    end: str


def _fetch_schedule(request: HttpRequest, name: str) -> ScheduleTrigger:
    trigger = fetch_trigger(request, name)
    if not isinstance(trigger, ScheduleTrigger):
        raise ValidationError("This action is only for triggers that have a schedule.", code="conflict")
    return trigger


@router.post("/triggers/{name}/next-run")
def set_next_run(request: HttpRequest, name: str, body: NextRun) -> Json:
    trigger = _fetch_schedule(request, name)
    schedule_actions.set_next_run(trigger, parse_in_zone(trigger, "at", body.at))
    audit.record(caller_of(request), "set the next run of", trigger, {"next_run": (None, body.at)})
    return crud.serialize([trigger])[0]


@router.post("/triggers/{name}/backfill")
def backfill(request: HttpRequest, name: str, body: Range) -> Json:
    trigger = _fetch_schedule(request, name)
    start = parse_in_zone(trigger, "start", body.start)
    end = parse_in_zone(trigger, "end", body.end)
    added = schedule_actions.backfill(trigger, start, end)
    audit.record(caller_of(request), "backfilled", trigger, {"range": (body.start, body.end)})
    return {"events": added}
