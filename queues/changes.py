"""What the audit log records about an item that a person adds or edits."""

from orchestrator.access.audit import Changes
from orchestrator.config.json import as_plain_json
from queues.models import SETTABLE_FIELDS, Item


def values_of(item: Item) -> dict[str, object]:
    """Returns what a person can set on the item, with an entry such as "data.amount" for each key of its data."""
    values = {name: as_plain_json(getattr(item, name)) for name in SETTABLE_FIELDS}
    if isinstance(item.data, dict):
        return values | {f"data.{key}": value for key, value in item.data.items()}
    return values | {"data": item.data}


def changes_since(old: dict[str, object], item: Item) -> Changes:
    new = values_of(item)
    changes = {}
    for name in old | new:
        # Python takes 1 and True for equal, but a script may not.
        if repr(old.get(name)) != repr(new.get(name)) or (name in old) != (name in new):
            changes[name] = (old.get(name), new.get(name))
    return changes


def last_values(item: Item) -> Changes:
    """Describes the deletion of an item by the values that it had."""
    return {name: (value, None) for name, (_, value) in changes_since(values_of(Item()), item).items()}
