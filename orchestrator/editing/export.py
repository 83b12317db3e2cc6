from typing import Any

from django.db.models import QuerySet

from orchestrator.access.caller import Caller
from orchestrator.config.models import ConfigModel
from orchestrator.editing import registry
from orchestrator.editing.entries import Entry, entry_of


def by_name(rows: QuerySet[Any]) -> list[ConfigModel]:
    # Sorted here, since databases disagree on the order of letters.
    return sorted((row.specific() for row in rows), key=lambda row: (row.name, str(getattr(row, "folder", ""))))


def export(caller: Caller) -> dict[str, list[Entry]]:
    """What `apply` reads."""
    lists = {each.name: by_name(caller.restrict(each.rows(), shared=False)) for each in registry.in_order()}
    return {name: [entry_of(row, with_empty=False) for row in rows] for name, rows in lists.items() if rows}
