"""What the stand-in package calls. OpenOrchestrator lets any robot do anything to a queue element."""

import json
from datetime import UTC, datetime
from typing import Annotated, Any
from uuid import UUID

from django.db import transaction
from django.http import HttpRequest
from django.utils import timezone
from ninja import Router
from pydantic import AfterValidator, Field

from operations.openorchestrator.names import our_name
from orchestrator.access import audit
from orchestrator.access.caller import caller_of
from orchestrator.access.models import Role
from orchestrator.api.auth import Bearer, Suspended
from orchestrator.api.requests import Body, Json, fetch
from orchestrator.db.locks import exclusive
from queues import adding, settling, taking
from queues.api import job_id_of, request_key, working_role
from queues.models import AttemptResult, Item, ItemStatus, Queue
from robots import logs
from robots.tokens import calling_job
from triggers.engine import pauses
from triggers.engine.jobs import trigger_of

ENDINGS: dict[str, AttemptResult] = {
    ItemStatus.DONE: AttemptResult.DONE,
    ItemStatus.FAILED: AttemptResult.BUSINESS_FAILURE,
    ItemStatus.ABANDONED: AttemptResult.ABANDONED,
}

router = Router(tags=["the OpenOrchestrator stand-in"])


def _storable(moment: datetime) -> datetime:
    """Python has years and offsets that a database refuses, and no item is that old or young."""
    return datetime.fromtimestamp(min(max(moment.timestamp(), 0), 2**33), UTC)


Bound = Annotated[datetime, AfterValidator(_storable)]


class InQueue(Body):
    queue: str


class Create(InQueue):
    elements: list[tuple[Any, Any]] = Field(min_length=1)
    created_by: str | None = Field(None, max_length=200)


class Next(InQueue):
    reference: str | int | None
    take: bool


class Listing(InQueue):
    reference: str | int | None
    status: ItemStatus | None
    start: Bound | None
    end: Bound | None
    offset: int = Field(ge=0, lt=2**31)
    limit: int | None = Field(ge=1, lt=2**31)


class Element(Body):
    id: UUID


class SetStatus(Element):
    status: ItemStatus
    message: str | None


class OwnTrigger(Body):
    pause: bool


def element_of(item: Item) -> Json:
    return {
        "id": item.uid,
        "status": item.status,
        "data": item.data if isinstance(item.data, str | None) else json.dumps(item.data, ensure_ascii=False),
        "reference": item.reference or None,
        "created_date": item.created_at,
        "start_date": item.started_at,
        "end_date": item.finished_at,
        "message": item.output if isinstance(item.output, str) else item.error or None,
        "created_by": item.created_by or None,
    }


def _queue(request: HttpRequest, name: str) -> Queue | None:
    caller = caller_of(request)
    caller.require(working_role(request), caller.home_folder_id)
    return Queue.objects.filter(folder=caller.home_folder_id, name=our_name(name)).first()


def _new_queue(request: HttpRequest, name: str) -> Queue:
    caller = caller_of(request)
    with exclusive("new queues"):
        queue, is_new = Queue.objects.get_or_create(folder_id=caller.home_folder_id, name=our_name(name))
        if is_new:
            audit.record(caller, "created", queue)
    return queue


@router.post("/create")
def create_elements(request: HttpRequest, body: Create) -> Json:
    queue = _queue(request, body.queue) or _new_queue(request, body.queue)
    entries = [
        (f"element {n}", {"reference": reference, "data": data}) for n, (reference, data) in enumerate(body.elements, 1)
    ]
    added = adding.add(
        queue, adding.ItemReader(queue).read_all(entries), body.created_by or "", request_key(request, queue)
    )
    return {
        "element": element_of(added.items[0] if added.items else queue.items.filter(reference=added.duplicates[0])[0])
    }


@router.post("/next")
def next_element(request: HttpRequest, body: Next) -> Json:
    item = None
    if queue := _queue(request, body.queue):
        line = taking.ReadyItems(queue.pk, reference=None if body.reference is None else str(body.reference))
        item = line.take(job_id_of(request), request_key(request, queue)) if body.take else line.first()
    return {"element": element_of(item) if item else None}


@router.post("/list")
def list_elements(request: HttpRequest, body: Listing) -> Json:
    filters = {
        "reference": body.reference,
        "status": body.status,
        "created_at__gte": body.start,
        "created_at__lte": body.end,
    }
    items = Item.objects.filter(
        queue=_queue(request, body.queue), **{name: value for name, value in filters.items() if value is not None}
    )
    return {"elements": list(map(element_of, items.order_by("created_at", "pk")[body.offset :][: body.limit]))}


@router.post("/set-status", auth=Bearer(even_if_suspended=True))
@transaction.atomic
def set_status(request: HttpRequest, body: SetStatus) -> Json:
    item: Item = fetch(request, settling.locked(), working_role(request), uid=body.id)
    job, ended_at = calling_job(request), item.finished_at
    if caller_of(request).is_suspended and (item.job_id != job_id_of(request) or body.status not in ENDINGS):
        raise Suspended
    if body.message is not None:
        item.output = logs.masker_for(job).mask_text(body.message) if job else body.message
    if body.status == ItemStatus.IN_PROGRESS:
        taking.hold(item, job_id_of(request))
    elif body.status == ItemStatus.NEW:
        item.line_up()
        adding.announce(item.queue, [item])
    else:
        error, ended_at = "" if body.status == ItemStatus.DONE else str(item.output or ""), timezone.now()
        item.job_id, item.error = job_id_of(request), error
        if item.status != body.status:
            settling.end_attempt(item, ENDINGS[body.status], error, item.output)
    item.finished_at = ended_at
    item.save()
    return {}


@router.post("/delete")
@transaction.atomic
def delete_element(request: HttpRequest, body: Element) -> Json:
    """One that is gone already is no error, so that the call can be repeated."""
    for item in caller_of(request).restrict(
        settling.locked(uid=body.id), Role.VIEWER if calling_job(request) else Role.EDITOR
    ):
        audit.record(caller_of(request), "deleted", item)
        item.delete()
    return {}


@router.post("/trigger")
def own_trigger(request: HttpRequest, body: OwnTrigger) -> Json:
    job = calling_job(request)
    trigger = trigger_of(job.origin) if job else None
    if trigger and body.pause:
        pauses.disable(trigger, caller_of(request), "Its robot asked for it.")
    return {"is_paused": trigger is not None and not trigger.enabled}
