"""Exports the configuration as a document that `Applier.apply` can read."""

from collections.abc import Iterable

from orchestrator.access.caller import Caller
from orchestrator.config.models import ConfigModel
from orchestrator.editing import registry
from orchestrator.editing.entries import Entry, entry_of


def sorted_by_name(rows: Iterable[ConfigModel]) -> list[ConfigModel]:
    """Sorts by name and folder. It sorts in Python, because databases order letters differently."""
    subjects = [row.specific() for row in rows]
    return sorted(subjects, key=lambda subject: (subject.name, str(getattr(subject, "folder", ""))))


def export(caller: Caller) -> dict[str, list[Entry]]:
    """Exports the objects in the caller's folders, but not those that are only shared with them."""
    document = {}
    for config_list in registry.in_order():
        subjects = sorted_by_name(caller.restrict(config_list.rows(), shared=False))
        if subjects:
            document[config_list.name] = [entry_of(subject, with_empty=False) for subject in subjects]
    return document
