"""What an operator can do to any trigger through the API."""

import re
from datetime import datetime

from django.core.exceptions import ValidationError
from django.http import HttpRequest
from ninja import Router, Status
from pydantic import Field

from orchestrator.access.caller import caller_of
from orchestrator.access.models import Role
from orchestrator.api import crud
from orchestrator.api.requests import Body, Json, fetch_named
from orchestrator.times.notation import in_zone, parse_datetime
from robots.api import jobs
from triggers.engine import actions, pauses
from triggers.engine.explain import explain
from triggers.engine.models import Trigger

router = Router(tags=["triggers"])


class Disable(Body):
    reason: str = Field(default="", max_length=300)
    until: str | None = None


class Copy(Body):
    name: str


def fetch_trigger(request: HttpRequest, name: str, role: Role = Role.OPERATOR) -> Trigger:
    return fetch_named(request, Trigger.objects.all(), role, name).specific()


def parse_in_zone(trigger: Trigger, field: str, text: str) -> datetime:
    try:
        return in_zone(parse_datetime(text), trigger.zone)
    except ValidationError as error:
        raise ValidationError({field: error}) from None


@router.post("/triggers/{name}/test", response={201: Json})
def test_trigger(request: HttpRequest, name: str) -> Status[Json]:
    """Creates one job now, also when it is paused or outside its hours."""
    return Status(201, jobs.shown([actions.start_test(fetch_trigger(request, name), caller_of(request))])[0])


@router.post("/triggers/{name}/enable")
def enable_trigger(request: HttpRequest, name: str, skip_backlog: bool = False) -> Json:
    """The data that came meanwhile runs, unless it is skipped."""
    pauses.enable(trigger := fetch_trigger(request, name), caller_of(request), skip_backlog=skip_backlog)
    return crud.shown([trigger])[0]


@router.post("/triggers/{name}/disable")
def disable_trigger(request: HttpRequest, name: str, body: Disable | None = None) -> Json:
    trigger, pause = fetch_trigger(request, name), body or Disable()
    pauses.disable(
        trigger, caller_of(request), pause.reason, parse_in_zone(trigger, "until", pause.until) if pause.until else None
    )
    return crud.shown([trigger])[0]


@router.post("/triggers/{name}/copy", response={201: Json})
def copy_trigger(request: HttpRequest, name: str, body: Copy) -> Status[Json]:
    return Status(
        201, crud.shown([actions.copy(fetch_trigger(request, name, Role.EDITOR), caller_of(request), body.name)])[0]
    )


@router.get("/triggers/{name}/explain")
def explain_trigger(request: HttpRequest, name: str, at: str = "") -> Json:
    """Why it is not running now, or with `at`, why it did not run then."""
    trigger = fetch_trigger(request, name, Role.VIEWER)
    # An offset's + that was not escaped arrives as a space.
    reasons = explain(
        trigger, parse_in_zone(trigger, "at", re.sub(r"(T\S+) (\d\d:\d\d)$", r"\1+\2", at)) if at else None
    )
    return {"reason": " ".join(reasons), "reasons": reasons}


@router.post("/triggers/{name}/reset")
def reset_trigger(request: HttpRequest, name: str) -> Json:
    """Clears its last run and its count of runs. A one-time schedule that is past fires again at once."""
    actions.reset(trigger := fetch_trigger(request, name), caller_of(request))
    return crud.shown([trigger])[0]
