from typing import Any, Literal

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import F, QuerySet
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.utils import timezone
from ninja import Query, Router, Status

from orchestrator import prepared
from orchestrator.access import audit
from orchestrator.access.caller import caller_of
from orchestrator.access.models import Role, digest
from orchestrator.api.auth import Bearer
from orchestrator.api.requests import Body, Id, Json, Paging, fetch, fetch_named, page, read_json, read_object
from orchestrator.notation import in_zone, parse_moment
from queues import adding, settling, taking
from queues.models import Ending, Item, ItemFile, ItemStatus, Queue
from queues.showing import shown
from robots import logs
from robots.tokens import calling_job

_ITEM = {"type": "object", "properties": {name: {} for name in ("data", *adding.FIELDS)}}

router = Router(tags=["items"])


class Take(Body):
    tags: list[str] = []
    reference: str | None = None


class Settle(Body):
    ending: Literal["done", "business_failure", "system_failure", "deferred"]
    output: Any = None
    error: str = ""
    not_before: str | None = None


def _body(schema: Json) -> Json:
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


def working_role(request: HttpRequest) -> Role:
    """A job works the queues of its folder, where it may otherwise only look."""
    return Role.VIEWER if calling_job(request) else Role.OPERATOR


@prepared.rows
def _queues_named(name: str, folder_id: int) -> QuerySet[Queue]:
    return Queue.objects.filter(name=name, folder=folder_id).only("folder")


@prepared.rows
def _locked_items(item_id: int) -> QuerySet[Item]:
    items = Item.objects.filter(pk=item_id).select_for_update(of=["self"])
    return items.defer("data").annotate(folder_id=F("queue__folder"))


def _to_work_on(request: HttpRequest, rows: list[Any]) -> Any:
    """The usual case, at less cost than `fetch`, which is left to deal with all others."""
    return next((row for row in rows if caller_of(request).may(working_role(request), row.folder_id)), None)


def request_key(request: HttpRequest, queue: Queue) -> str | None:
    key = request.headers.get("Idempotency-Key")
    return digest(f"{queue.pk}:{caller_of(request).name}:{key}") if key else None


def job_id_of(request: HttpRequest) -> int | None:
    job = calling_job(request)
    return job.pk if job else None


@router.post("/queues/{name}/items", response={201: Json}, openapi_extra=_body({"type": "array", "items": _ITEM}))
def add_items(request: HttpRequest, name: str, folder: str = "") -> Status[Json]:
    """All or nothing. With an `Idempotency-Key` header that was sent before, it adds nothing more."""
    queue, caller = fetch_named(request, Queue.objects.all(), working_role(request), name, folder), caller_of(request)
    entries = data if isinstance(data := read_json(request), list) else [data]
    items = adding.ItemReader(queue).read_all([(f"item {n}", entry) for n, entry in enumerate(entries, start=1)])
    added = adding.add(queue, items, caller.name, request_key(request, queue))
    if caller.user:
        audit.record(caller, "added items to", queue, {"items": (None, len(added.items))})
    return Status(201, {"items": shown(added.items), "count": len(added.items), "duplicates": added.duplicates})


@router.get("/queues/{name}/items")
def list_items(
    request: HttpRequest, name: str, paging: Query[Paging], folder: str = "", status: str = "", reference: str = ""
) -> Json:
    if status and status not in ItemStatus.values:
        raise ValidationError({"status": f"{status!r} is not one of {', '.join(ItemStatus.values)}."})
    items = fetch_named(request, Queue.objects.all(), Role.VIEWER, name, folder).items
    return page(
        items.filter(**{key: value for key, value in (("status", status), ("reference", reference)) if value}),
        paging,
        shown,
    )


@router.post("/queues/{name}/take")
def take_item(request: HttpRequest, name: str, body: Take, folder: str = "") -> Json:
    """`{"item": null}` when there is none. Repeated with its `Idempotency-Key`, it gives the same item."""
    job, at_home = calling_job(request), [] if folder else _queues_named(name, caller_of(request).home_folder_id)
    queue = _to_work_on(request, at_home) or fetch_named(
        request, Queue.objects.all(), working_role(request), name, folder
    )
    tags = [*body.tags, *(job.launch.get("item_tags", {}).get(str(queue.pk), []) if job else [])]
    line, key = taking.Line(queue.pk, tags, body.reference), request_key(request, queue)
    item = line.take(job_id_of(request), key) or (
        line.take(job_id_of(request), key) if taking.release_deferred() else None
    )
    return {"item": shown([item])[0] if item else None}


@router.post("/items/{item_id}/settle", auth=Bearer(even_if_suspended=True))
@transaction.atomic
def settle_item(request: HttpRequest, item_id: Id, body: Settle) -> Json:
    """Also for a job that was thought lost. `deferred` needs `not_before`."""
    item = _to_work_on(request, _locked_items(item_id)) or fetch(
        request, settling.locked(), working_role(request), pk=item_id
    )
    try:
        not_before = (
            in_zone(parse_moment(body.not_before or ""), timezone.get_current_timezone())
            if body.ending == "deferred"
            else None
        )
    except ValidationError as error:
        raise ValidationError({"not_before": error}) from None
    job = calling_job(request)
    error_text = logs.masked(job, body.error) if job and body.error else body.error
    settling.settle(
        item, job_id_of(request), Ending(body.ending), error=error_text, output=body.output, not_before=not_before
    )
    return {"id": item.pk, "status": item.status}


@router.get("/items/{item_id}")
def read_item(request: HttpRequest, item_id: Id) -> Json:
    item = fetch(request, Item.objects.all(), Role.VIEWER, pk=item_id)
    attempts = item.attempts.order_by("pk").values("job", "started_at", "finished_at", "ending", "error")
    return shown([item])[0] | {"attempts": list(attempts)}


@router.post("/items/{item_id}/retry", openapi_extra=_body(_ITEM))
def retry_item(request: HttpRequest, item_id: Id) -> Json:
    """The body may hold fields to change first."""
    item = fetch(request, Item.objects.all(), Role.OPERATOR, pk=item_id)
    item = settling.retry(item.pk, read_object(request) if request.body else None)
    audit.record(caller_of(request), "retried", item)
    return shown([item])[0]


@router.delete("/items/{item_id}", response={204: None})
def delete_item(request: HttpRequest, item_id: Id) -> HttpResponse:
    settling.delete(fetch(request, Item.objects.all(), Role.EDITOR, pk=item_id).pk, caller_of(request))
    return HttpResponse(status=204)


@router.get("/items/{item_id}/files/{file_id}")
def read_item_file(request: HttpRequest, item_id: Id, file_id: Id) -> StreamingHttpResponse:
    file = fetch(request, ItemFile.objects.all(), Role.VIEWER, pk=file_id, item=item_id)
    return file.blob.download(file.name)
