"""How an attempt at an item ends, and what follows. The item's row must be locked."""

from datetime import datetime, timedelta
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from orchestrator.access import audit
from orchestrator.access.caller import Caller
from queues import adding
from queues.models import STUCK, Attempt, AttemptResult, Item, ItemStatus

MAX_ERROR = 20_000
# An item that brings its robot down would otherwise be offered for ever.
LEAST_RETRIES_WHEN_ABANDONED = 3
STATUS_AFTER = {AttemptResult.DONE: ItemStatus.DONE, AttemptResult.ABANDONED: ItemStatus.ABANDONED}
CHANGED = ("status", "output", "error", "retries", "finished_at", "not_before", "available_at", "is_available")


def locked(**lookup: Any) -> Any:
    return Item.objects.filter(**lookup).select_related("queue").select_for_update(of=["self"])


def end_attempt(
    item: Item, ending: AttemptResult, error: str = "", output: Any = None, not_before: datetime | None = None
) -> None:
    now = timezone.now()
    item.error, item.output = error[:MAX_ERROR], output
    Attempt.objects.create(item=item, job_id=item.job_id, started_at=item.started_at, ending=ending, error=item.error)
    allowed = 0
    if ending == AttemptResult.SYSTEM_FAILURE:
        allowed = item.queue.max_retries
    elif ending == AttemptResult.ABANDONED and item.queue.retry_abandoned:
        allowed = max(item.queue.max_retries, LEAST_RETRIES_WHEN_ABANDONED)
    if ending == AttemptResult.DEFERRED:
        item.line_up(not_before)
    elif item.retries < allowed:
        item.retries += 1
        item.line_up(now + (item.queue.retry_delay or timedelta()))
    else:
        item.status, item.finished_at, item.is_available = STATUS_AFTER.get(ending, ItemStatus.FAILED), now, False
    item.take_key = None
    item.save(update_fields=[*CHANGED, "take_key"])
    if item.is_available:
        adding.announce(item.queue, [item])


def settle(item: Item, job_id: int | None, ending: AttemptResult, **result: Any) -> None:
    """On the word of the job that took it, or with no job, of a person. It may be repeated."""
    if job_id is not None and item.job_id != job_id:
        raise ValidationError("This job does not hold the item. Another may have taken it since.", code="conflict")
    if item.status != ItemStatus.IN_PROGRESS:
        last = item.attempts.order_by("pk").last()
        if last and last.ending == ending:
            return
        if last is None or last.ending != AttemptResult.ABANDONED:
            raise ValidationError(f"The item is {item.status}, not in progress.", code="conflict")
        # The job has turned up after all, which also cancels a retry that nobody has taken.
        last.delete()
        item.retries = max(0, item.retries - (item.status == ItemStatus.NEW))
    end_attempt(item, ending, **result)


def release(item: Item) -> None:
    """Its job never started, so this was no attempt."""
    item.job = item.started_at = None
    item.line_up()
    item.available_at = min(item.available_at, item.not_before or item.created_at)
    item.save()
    adding.announce(item.queue, [item])


@transaction.atomic
def retry(item_id: int, entry: dict[str, Any] | None = None) -> Item:
    """By a person, who may change it first. It gets its automatic retries anew."""
    item: Item = locked(pk=item_id).get()
    if item.status not in STUCK and not (entry and item.status == ItemStatus.NEW):
        raise ValidationError(
            f"{item} is {item.status}. Only a failed or abandoned item can be retried.", code="conflict"
        )
    reference = item.reference
    adding.ItemReader(item.queue).read(entry or {}, item)
    if item.reference != reference:
        item.is_unique = item.queue.unique_references and bool(item.reference)
        if item.is_unique and item.queue.items.filter(reference=item.reference).exists():
            raise ValidationError({"reference": "The queue already has this reference."})
    item.retries, item.error = 0, ""
    item.line_up()
    item.save()
    adding.announce(item.queue, [item])
    return item


def may_be_marked_done(item: Item) -> bool:
    return item.status in STUCK or (item.status == ItemStatus.IN_PROGRESS and not item.job_id)


@transaction.atomic
def mark_done(item_id: int) -> None:
    """By a person, who has seen that its work is done."""
    item: Item = locked(pk=item_id).get()
    if not may_be_marked_done(item):
        raise ValidationError(f"{item} has changed meanwhile, and is {item.status}.", code="conflict")
    item.job = item.started_at = None
    end_attempt(item, AttemptResult.DONE, output=item.output)


@transaction.atomic
def delete(item_id: int, caller: Caller) -> None:
    for item in locked(pk=item_id):
        if item.status == ItemStatus.IN_PROGRESS and item.job_id:
            raise ValidationError(f"{item} is held by job {item.job_id}.", code="conflict")
        audit.record(caller, "deleted", item)
        item.delete()
