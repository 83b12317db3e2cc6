"""Items from plain data, and into a queue: all or nothing."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from django.core.exceptions import ValidationError
from django.utils import timezone

from orchestrator.config import values
from orchestrator.db.locks import exclusive
from orchestrator.text.words import error_messages, pluralize, suggestion
from orchestrator.times import notation
from queues.models import Item, Queue, TagSet, validator_for
from queues.signals import items_added

FIELDS = ("reference", "tags", "priority", "not_before", "deadline")
MAX_ITEMS = 200_000
MAX_DATA_BYTES = 2 * 2**20
MAX_PROBLEMS = 20
BATCH_SIZE = 500


@dataclass
class Added:
    items: list[Item] = field(default_factory=list)
    duplicates: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        shown = ", ".join(self.duplicates[:10]) + (", ..." if len(self.duplicates) > 10 else "")
        repeated = f" {pluralize(len(self.duplicates), 'duplicate')} left out: {shown}" if self.duplicates else ""
        return f"{pluralize(len(self.items), 'item')} added.{repeated}"


class ItemReader:
    def __init__(self, queue: Queue) -> None:
        self.queue = queue
        self._validator = validator_for(queue.schema) if queue.schema else None

    def read(self, entry: Any, item: Item | None = None) -> Item:
        """Unsaved. Times without an offset are in the current zone."""
        if not isinstance(entry, dict):
            raise ValidationError('An item is an object, such as {"reference": "A-1", "data": {}}.')
        item = item or Item(queue=self.queue)
        for name, raw in entry.items():
            try:
                setattr(item, name, self._data(raw) if name == "data" else _value(name, raw))
            except ValidationError as error:
                raise ValidationError({name: error}) from None
        self.check_schema(item.data)
        if len(TagSet.key_of(item.tags)) > 600:
            raise ValidationError({"tags": "They are longer than 500 characters together."})
        return item

    def _data(self, raw: Any) -> Any:
        if len(json.dumps(raw, ensure_ascii=False)) > MAX_DATA_BYTES:
            raise ValidationError(f"It is larger than {MAX_DATA_BYTES // 2**20} MB.")
        return raw

    def check_schema(self, data: Any) -> None:
        if self._validator is None:
            return
        try:
            error = next(self._validator.iter_errors(data), None)
        except Exception as fault:  # A schema can pass its check and still be broken, as by a $ref to nowhere.
            raise ValidationError({"data": f"The queue's schema cannot be applied: {type(fault).__name__}."}) from None
        if error:
            raise ValidationError({".".join(map(str, ["data", *error.absolute_path])): f"{error.message[:300]}."})

    def read_all(self, entries: Sequence[tuple[str, Any]]) -> list[Item]:
        """Each entry comes with its place, such as "row 7"."""
        if len(entries) > MAX_ITEMS:
            raise ValidationError(f"At most {MAX_ITEMS:,} items can be added at once.")
        items, problems = [], []
        for place, entry in entries:
            try:
                items.append(self.read(entry() if callable(entry) else entry))
            except ValidationError as error:
                problems += [f"{place}: {sentence}" for sentence in error_messages(error)]
            if len(problems) >= MAX_PROBLEMS:
                break
        if problems:
            raise ValidationError(problems)
        return items


def _value(name: str, raw: Any) -> Any:
    if name not in FIELDS:
        raise ValidationError(f"There is no such field.{suggestion(name, [*FIELDS, 'data']) or ' Put it in data.'}")
    model_field: Any = Item._meta.get_field(name)
    value = values.read(model_field, raw)
    if name == "reference":
        model_field.run_validators(value)
    return (
        notation.in_zone(value, timezone.get_current_timezone())
        if value and name in {"not_before", "deadline"}
        else value
    )


def add(queue: Queue, items: list[Item], by: str, batch_key: str | None = None) -> Added:
    """With a `batch_key` that it has seen, it adds nothing and answers as it did then."""
    with exclusive(f"queue:{queue.pk}"):
        if batch_key and (earlier := list(queue.items.filter(batch_key=batch_key).order_by("pk"))):
            return Added(
                earlier, _split(items, {i.reference for i in items} - {i.reference for i in earlier}, queue).duplicates
            )
        added = _split(items, _known_references(queue, items), queue)
        for item in added.items:
            item.created_by, item.batch_key = item.created_by or by, batch_key
            item.line_up()
        Item.objects.bulk_create(added.items, BATCH_SIZE)
        announce(queue, added.items)
    return added


def announce(queue: Queue, items: list[Item]) -> None:
    keys = {item.tag_key for item in items if item.tag_key}
    TagSet.objects.bulk_create([TagSet(queue=queue, key=key) for key in keys], BATCH_SIZE, ignore_conflicts=True)
    if any(item.is_available for item in items):
        items_added.send(Item, queue_id=queue.pk)


def _known_references(queue: Queue, items: list[Item]) -> set[str]:
    references = [item.reference for item in items if item.reference and queue.unique_references]
    portions = (references[start : start + BATCH_SIZE] for start in range(0, len(references), BATCH_SIZE))
    return {
        known
        for part in portions
        for known in queue.items.filter(reference__in=part).values_list("reference", flat=True)
    }


def _split(items: list[Item], known: set[str], queue: Queue) -> Added:
    added = Added()
    for item in items:
        item.is_unique = queue.unique_references and bool(item.reference)
        if item.is_unique and item.reference in known:
            added.duplicates.append(item.reference)
        else:
            added.items.append(item)
            known.add(item.reference)
    return added
