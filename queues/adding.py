"""Builds queue items from plain data, and adds them to a queue, all or nothing."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from django.core.exceptions import ValidationError
from django.db import models, transaction
from django.utils import timezone

from orchestrator.access import audit
from orchestrator.access.caller import Caller
from orchestrator.config import values
from orchestrator.db.locks import exclusive, try_exclusive
from orchestrator.text.progress import NO_PROGRESS, Progress
from orchestrator.text.words import error_messages, pluralize, suggestion
from orchestrator.times import notation
from queues import batches
from queues.models import Item, Queue, TagSet, validator_for
from queues.signals import items_added

T = TypeVar("T")

# What can be set on a new item, besides its data.
FIELDS = ("reference", "tags", "priority", "not_before", "deadline")
DATETIME_FIELDS = ("not_before", "deadline")
MAX_ITEMS = 200_000
MAX_DATA_BYTES = 2 * 2**20
MAX_TAG_KEY_LENGTH = 600  # The key has the tags and two separators for each.
MAX_ERRORS = 20
MAX_LISTED_DUPLICATES = 10
BATCH_SIZE = 500


@dataclass
class AddResult:
    items: list[Item] = field(default_factory=list)
    duplicates: list[str] = field(default_factory=list)  # The references of the items that were left out.

    def __str__(self) -> str:
        summary = f"{pluralize(len(self.items), 'item')} added."
        if not self.duplicates:
            return summary
        listed = ", ".join(self.duplicates[:MAX_LISTED_DUPLICATES])
        if len(self.duplicates) > MAX_LISTED_DUPLICATES:
            listed += ", ..."
        return f"{summary} {pluralize(len(self.duplicates), 'duplicate')} left out: {listed}"


class ItemReader:
    """Validates entries and turns them into items. It saves nothing."""

    def __init__(self, queue: Queue) -> None:
        self.queue = queue
        self._validator = validator_for(queue.schema) if queue.schema else None

    def read(self, entry: object, item: Item | None = None) -> Item:
        """Fills in `item`, or a new one. A time without an offset is read in the current time zone."""
        if not isinstance(entry, dict):
            raise ValidationError('An item must be an object, such as {"reference": "A-1", "data": {}}.')
        item = item or Item(queue=self.queue)
        for name, raw in entry.items():
            try:
                if name == "data":
                    _check_size(raw)
                    item.data = raw
                else:
                    setattr(item, name, _read_field(name, raw))
            except ValidationError as error:
                raise ValidationError({name: error}) from None
        self.check_schema(item.data)
        if len(TagSet.key_of(item.tags)) > MAX_TAG_KEY_LENGTH:
            raise ValidationError({"tags": "Together, the tags are longer than 500 characters."})
        return item

    def check_schema(self, data: Any) -> None:
        if self._validator is None:
            return
        try:
            violation = next(self._validator.iter_errors(data), None)
        except Exception as error:  # A schema that was accepted can still be broken, as by a $ref to nothing.
            raise ValidationError({"data": f"The queue's schema cannot be applied: {type(error).__name__}."}) from None
        if violation:
            path = ".".join(map(str, ["data", *violation.absolute_path]))
            raise ValidationError({path: f"{violation.message[:300]}."})

    def read_all(
        self,
        entries: Sequence[tuple[str, T]],
        convert: Callable[[T], object] | None = None,
        progress: Progress = NO_PROGRESS,
    ) -> list[Item]:
        """Each entry comes with a label for error messages, such as "row 7".

        If `convert` is given, each entry goes through it first. Its errors get the label too.
        """
        if len(entries) > MAX_ITEMS:
            raise ValidationError(f"At most {MAX_ITEMS:,} items can be added at once.")
        items = []
        errors = []
        for label, entry in progress.track("Checking the items", entries):
            try:
                items.append(self.read(convert(entry) if convert else entry))
            except ValidationError as error:
                errors += [f"{label}: {message}" for message in error_messages(error)]
            if len(errors) >= MAX_ERRORS:
                break
        if errors:
            raise ValidationError(errors)
        return items


def _check_size(data: object) -> None:
    if len(json.dumps(data, ensure_ascii=False)) > MAX_DATA_BYTES:
        raise ValidationError(f"The data is larger than {MAX_DATA_BYTES // 2**20} MB.")


def _read_field(name: str, raw: object) -> object:
    if name not in FIELDS:
        hint = suggestion(name, [*FIELDS, "data"]) or " Put it in data."
        raise ValidationError(f"There is no such field.{hint}")
    model_field = Item._meta.get_field(name)
    assert isinstance(model_field, models.Field)
    value = values.read(model_field, raw)
    if name == "reference":
        model_field.run_validators(value)
    if name in DATETIME_FIELDS and value:
        return notation.in_zone(value, timezone.get_current_timezone())
    return value


def add(
    queue: Queue, items: list[Item], by: str, batch_key: str | None = None, progress: Progress = NO_PROGRESS
) -> AddResult:
    """Saves the items. If `batch_key` has been used before, it saves nothing and returns the same result as then.

    With more than `BATCH_SIZE` items, call it outside any transaction. It then uses many short ones.
    """
    for item in items:
        item.created_by = item.created_by or by
        item.batch_key = batch_key
    if len(items) > BATCH_SIZE:
        return _add_in_steps(queue, items, batch_key, progress)
    needs_lock = queue.unique_references or batch_key
    with exclusive(batches.lock_name(queue.pk)) if needs_lock else transaction.atomic():
        earlier = _earlier_result(queue, items, batch_key)
        if earlier:
            return earlier
        added = find_duplicates(queue, items)
        if queue.unique_references:
            batches.give_up_references(queue, [item.reference for item in added.items])
        for item in added.items:
            item.make_new()
        Item.stored.bulk_create(added.items)
        notify_new_items(queue, added.items)
    return added


def try_to_lock(queue: Queue) -> bool:
    """Call this first in a transaction that others wait for. If it returns True, adding a few items will not wait."""
    return not queue.unique_references or try_exclusive(batches.lock_name(queue.pk))


def _add_in_steps(queue: Queue, items: list[Item], batch_key: str | None, progress: Progress) -> AddResult:
    progress.start_step("Saving the items", len(items))
    with batches.open_batch(queue) as batch:
        earlier = _earlier_result(queue, items, batch_key)
        if earlier:
            return earlier
        seen_references: set[str] = set()
        for part in _parts(items):
            with batches.storing(batch):
                seen_references |= _existing_references(queue, part)
                new_items = _separate_duplicates(queue, part, seen_references).items
                for item in new_items:
                    item.make_new()
                    batches.hide(batch, item)
                Item.stored.bulk_create(new_items)
                notify_new_items(queue, new_items)
            progress.advance(len(part))
        lost_references = batches.publish(batch)
    batches.make_available(batch)

    added = AddResult()
    for item in items:
        if item.pk and item.reference not in lost_references:
            added.items.append(item)
        else:
            added.duplicates.append(item.reference)
    return added


def find_duplicates(queue: Queue, items: list[Item]) -> AddResult:
    """Returns what `add` would do now. It saves nothing."""
    return _separate_duplicates(queue, items, _existing_references(queue, items))


def audit_added(caller: Caller, queue: Queue, added: AddResult) -> None:
    audit.record(caller, "added items to", queue, {"items": (None, len(added.items))})


def notify_new_items(queue: Queue, items: list[Item]) -> None:
    """Call this after items have become new. It records their tags, and wakes the triggers of the queue."""
    tag_keys = {item.tag_key for item in items if item.tag_key}
    tag_sets = [TagSet(queue=queue, key=key) for key in tag_keys]
    TagSet.objects.bulk_create(tag_sets, BATCH_SIZE, ignore_conflicts=True)
    if any(item.is_available for item in items):
        items_added.send(Item, queue_id=queue.pk)


def _earlier_result(queue: Queue, items: list[Item], batch_key: str | None) -> AddResult | None:
    earlier_items = list(queue.items.filter(batch_key=batch_key).order_by("pk")) if batch_key else []
    if not earlier_items:
        return None
    # A reference that was sent but not added must have been in the queue already.
    existing = {item.reference for item in items} - {item.reference for item in earlier_items}
    return AddResult(earlier_items, _separate_duplicates(queue, items, existing).duplicates)


def _existing_references(queue: Queue, items: list[Item]) -> set[str]:
    existing: set[str] = set()
    if queue.unique_references:
        for part in _parts([item.reference for item in items if item.reference]):
            existing.update(queue.items.filter(reference__in=part).values_list("reference", flat=True))
    return existing


def _separate_duplicates(queue: Queue, items: list[Item], seen_references: set[str]) -> AddResult:
    added = AddResult()
    for item in items:
        item.is_unique = queue.unique_references and bool(item.reference)
        if item.is_unique and item.reference in seen_references:
            added.duplicates.append(item.reference)
        else:
            added.items.append(item)
            seen_references.add(item.reference)
    return added


def _parts(elements: list[T]) -> Iterable[list[T]]:
    for start in range(0, len(elements), BATCH_SIZE):
        yield elements[start : start + BATCH_SIZE]
