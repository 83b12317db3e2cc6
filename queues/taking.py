"""The line of available items. Looking at it and taking from it cost the same however long it is."""

from collections.abc import Sequence
from datetime import datetime

from django.db import IntegrityError, transaction
from django.db.models import Min, QuerySet
from django.utils import timezone

from queues.models import Item, ItemStatus, TagSet
from queues.signals import items_added

IN_LINE = ("-priority", "due_by", "pk")
MAX_LINES = 20
CHANGED = ("status", "is_available", "started_at", "finished_at", "job", "take_key", "settles_by_exit_code")


Keys = tuple[str, ...] | None  # combinations of tags; None is any


def _matching(queue_id: int, reference: str | None, keys: Keys) -> QuerySet[Item]:
    given = {"queue": queue_id, "reference": reference, "tag_key__in": keys}
    return Item.objects.filter(**{name: value for name, value in given.items() if value is not None})


def _in_order(queue_id: int, reference: str | None, keys: Keys) -> QuerySet[Item]:
    return _matching(queue_id, reference, keys).filter(is_available=True).order_by(*IN_LINE)


def _head(queue_id: int, reference: str | None, keys: Keys, lock: bool) -> QuerySet[Item]:
    items = _in_order(queue_id, reference, keys)
    return (items.select_for_update(skip_locked=True) if lock else items)[:1]


class ReadyItems:
    """A queue's available items that carry all of `tags`."""

    def __init__(self, queue_id: int, tags: Sequence[str] = (), reference: str | None = None) -> None:
        self._queue_id, self._reference = queue_id, reference
        self._keys: Keys = None
        if tags:
            sets = TagSet.objects.filter(queue=queue_id, key__contains=TagSet.key_of(tags[:1]))
            keys = sets.values_list("key", flat=True)
            self._keys = tuple(key for key in keys if all(TagSet.key_of([tag]) in key for tag in tags))

    @property
    def all_items(self) -> QuerySet[Item]:
        return _matching(self._queue_id, self._reference, self._keys)

    def _parts(self) -> list[tuple[int, str | None, Keys]]:
        """Each combination of tags is in order in the index. Together they would have to be sorted."""
        keys = self._keys
        parts = [keys] if keys is None or len(keys) > MAX_LINES else [(key,) for key in keys]
        return [(self._queue_id, self._reference, part) for part in parts]

    def count(self, up_to: int) -> int:
        return min(up_to, sum(_in_order(*part).values("pk")[:up_to].count() for part in self._parts()))

    def waiting_since(self) -> datetime | None:
        """Only for a line that is known to be short."""
        since: datetime | None = self.all_items.filter(is_available=True).aggregate(since=Min("available_at"))["since"]
        return since

    def has_unfinished(self) -> bool:
        return self.all_items.filter(status__in=[ItemStatus.NEW, ItemStatus.IN_PROGRESS]).exists()

    def first(self, *, lock: bool = False) -> Item | None:
        heads = [item for part in self._parts() for item in _head(*part, lock)]
        return min(heads, key=lambda item: (-item.priority, item.due_by, item.pk), default=None)

    def take(
        self, job_id: int | None, take_key: str | None = None, *, settles_by_exit_code: bool = False
    ) -> Item | None:
        """A take that is repeated with its key, after a lost reply, gets the same item."""
        try:
            with transaction.atomic():
                if item := self.first(lock=True):
                    hold(item, job_id, take_key, settles_by_exit_code=settles_by_exit_code)
                    return item
        except IntegrityError:  # The key has its item already. Looking for it first would slow every take.
            pass
        return Item.objects.filter(take_key=take_key, status=ItemStatus.IN_PROGRESS).first() if take_key else None


def hold(item: Item, job_id: int | None, take_key: str | None = None, *, settles_by_exit_code: bool = False) -> None:
    """The item's row must be locked."""
    item.status, item.is_available = ItemStatus.IN_PROGRESS, False
    item.started_at, item.finished_at = timezone.now(), None
    item.job_id, item.take_key, item.settles_by_exit_code = job_id, take_key, settles_by_exit_code
    item.save(update_fields=CHANGED)


def release_deferred() -> bool:
    due = Item.objects.filter(status=ItemStatus.NEW, is_available__in=[False], available_at__lte=timezone.now())
    queues = list(due.values_list("queue", flat=True).distinct())
    for queue_id in queues:
        with transaction.atomic():
            due.filter(queue=queue_id).update(is_available=True)
            items_added.send(Item, queue_id=queue_id)
    return bool(queues)
