"""Periods of maintenance, and switching one on by hand."""

from collections.abc import Sequence

from django.db import transaction
from django.http import HttpRequest
from ninja import Query, Router, Status

from orchestrator.access.caller import caller_of
from orchestrator.access.models import Role
from orchestrator.api.openapi import request_body
from orchestrator.api.requests import Id, Json, Paging, fetch, page, read_object
from orchestrator.editing.apply import Applier
from orchestrator.editing.entries import entry_of
from orchestrator.editing.registry import ConfigList
from robots import manual
from robots.models import MaintenancePeriod

HOLDS = ConfigList("holds", MaintenancePeriod)

router = Router(tags=["maintenance"])


def shown(holds: Sequence[MaintenancePeriod]) -> list[Json]:
    return [
        {"id": hold.pk, "starts_at": hold.starts_at, "in_force": hold.is_in_force} | entry_of(hold, with_empty=True)
        for hold in holds
    ]


@router.get("/holds")
def list_holds(request: HttpRequest, paging: Query[Paging]) -> Json:
    return page(caller_of(request).restrict(HOLDS.rows()), paging, shown)


@router.post("/holds", response={201: Json}, openapi_extra=request_body(HOLDS))
@transaction.atomic
def start_hold(request: HttpRequest) -> Status[Json]:
    hold = Applier(caller_of(request)).put(HOLDS, read_object(request), None).subject
    assert isinstance(hold, MaintenancePeriod)
    return Status(201, shown([hold])[0])


@router.post("/holds/{hold_id}/end")
def end_hold(request: HttpRequest, hold_id: Id) -> Json:
    hold = fetch(request, MaintenancePeriod.objects.all(), Role.OPERATOR, pk=hold_id)
    manual.end_hold(caller_of(request), hold)
    return shown([hold])[0]
