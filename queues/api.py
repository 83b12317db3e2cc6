from typing import Any, Literal

from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.utils import timezone
from ninja import Query, Router, Status

from orchestrator.access import audit
from orchestrator.access.caller import caller_of
from orchestrator.access.models import Role, digest
from orchestrator.api.auth import Bearer
from orchestrator.api.requests import Body, Id, Json, Paging, fetch, fetch_named, page, read_json, read_object
from orchestrator.times.notation import in_zone, parse_datetime
from queues import adding, settling, taking
from queues.models import AttemptResult, Item, ItemFile, ItemStatus, Queue
from queues.serializing import shown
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
    job = calling_job(request)
    queue = fetch_named(request, Queue.objects.only("folder"), working_role(request), name, folder)
    tags = [*body.tags, *(job.process_spec.get("item_tags", {}).get(str(queue.pk), []) if job else [])]
    line, key = taking.ReadyItems(queue.pk, tags, body.reference), request_key(request, queue)
    item = line.take(job_id_of(request), key) or (
        line.take(job_id_of(request), key) if taking.release_deferred() else None
    )
    return {"item": shown([item])[0] if item else None}


@router.post("/items/{item_id}/settle", auth=Bearer(even_if_suspended=True))
@transaction.atomic
def settle_item(request: HttpRequest, item_id: Id, body: Settle) -> Json:
    """Also for a job that was thought lost. `deferred` needs `not_before`."""
    item = fetch(request, settling.locked().defer("data"), working_role(request), pk=item_id)
    try:
        not_before = (
            in_zone(parse_datetime(body.not_before or ""), timezone.get_current_timezone())
            if body.ending == "deferred"
            else None
        )
    except ValidationError as error:
        raise ValidationError({"not_before": error}) from None
    job = calling_job(request)
    error_text = logs.masker_for(job).mask_text(body.error) if job and body.error else body.error
    settling.settle(
        item,
        job_id_of(request),
        AttemptResult(body.ending),
        error=error_text,
        output=body.output,
        not_before=not_before,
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
