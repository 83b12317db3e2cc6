"""The line of available items. Looking at it and taking from it cost the same however long it is."""

from collections.abc import Sequence
from datetime import datetime

from django.db import IntegrityError, transaction
from django.db.models import Min, QuerySet
from django.utils import timezone

from queues.models import Item, ItemStatus, TagSet
from queues.signals import items_added

IN_LINE = ("-priority", "due_by", "pk")
MOST_LINES = 20


class Line:
    """A queue's available items that carry all of `tags`."""

    def __init__(self, queue_id: int, tags: Sequence[str] = (), reference: str | None = None) -> None:
        self.all_items = Item.objects.filter(queue=queue_id, **{} if reference is None else {"reference": reference})
        self._parts = [self.all_items]
        if tags:
            sets = TagSet.objects.filter(queue=queue_id, key__contains=TagSet.key_of(tags[:1]))
            keys = [
                key for key in sets.values_list("key", flat=True) if all(TagSet.key_of([tag]) in key for tag in tags)
            ]
            self.all_items = self.all_items.filter(tag_key__in=keys)
            # Each combination is in order in the index. Together they would have to be sorted.
            self._parts = (
                [self._parts[0].filter(tag_key=key) for key in keys] if len(keys) <= MOST_LINES else [self.all_items]
            )

    def count(self, up_to: int) -> int:
        return min(up_to, sum(_in_order(part).values("pk")[:up_to].count() for part in self._parts))

    def waiting_since(self) -> datetime | None:
        """Only for a line that is known to be short."""
        since: datetime | None = self.all_items.filter(is_available=True).aggregate(since=Min("available_at"))["since"]
        return since

    def has_unfinished(self) -> bool:
        return self.all_items.filter(status__in=[ItemStatus.NEW, ItemStatus.IN_PROGRESS]).exists()

    def first(self, *, lock: bool = False) -> Item | None:
        parts = (part.select_for_update(skip_locked=True) if lock else part for part in self._parts)
        heads = [item for part in parts for item in _in_order(part)[:1]]
        return min(heads, key=lambda item: (-item.priority, item.due_by, item.pk), default=None)

    def take(
        self, job_id: int | None, take_key: str | None = None, *, settles_by_exit_code: bool = False
    ) -> Item | None:
        """A take that is repeated with its key, after a lost reply, gets the same item."""
        repeated = Item.objects.filter(take_key=take_key, status=ItemStatus.IN_PROGRESS)
        try:
            with transaction.atomic():
                if item := self.first(lock=True):
                    hold(item, job_id, take_key, settles_by_exit_code=settles_by_exit_code)
                    return item
        except IntegrityError:  # The key has its item already. Looking for it first would slow every take.
            pass
        return repeated.first() if take_key else None


def _in_order(items: QuerySet[Item]) -> QuerySet[Item]:
    return items.filter(is_available=True).order_by(*IN_LINE)


def hold(item: Item, job_id: int | None, take_key: str | None = None, *, settles_by_exit_code: bool = False) -> None:
    """The item's row must be locked."""
    item.status, item.is_available, item.started_at, item.finished_at = (
        ItemStatus.IN_PROGRESS,
        False,
        timezone.now(),
        None,
    )
    item.job_id, item.take_key, item.settles_by_exit_code = job_id, take_key, settles_by_exit_code
    item.save(
        update_fields=["status", "is_available", "started_at", "finished_at", "job", "take_key", "settles_by_exit_code"]
    )


def release_deferred() -> bool:
    due = Item.objects.filter(status=ItemStatus.NEW, is_available__in=[False], available_at__lte=timezone.now())
    queues = list(due.values_list("queue", flat=True).distinct())
    for queue_id in queues:
        with transaction.atomic():
            due.filter(queue=queue_id).update(is_available=True)
            items_added.send(Item, queue_id=queue_id)
    return bool(queues)
