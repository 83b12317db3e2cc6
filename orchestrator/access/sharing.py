"""Hides the names of other folders, and of their objects, in an object that is only shared with the caller."""

from collections.abc import Sequence

from django.db.models import Case, F, Value, When

from orchestrator.access.caller import Caller
from orchestrator.access.models import Role
from orchestrator.config.models import ConfigModel, Shareable


def folder_name_for(caller: Caller) -> F | Case:
    """The expression for what a list shows as a row's folder."""
    if caller.is_administrator:
        return F("folder__name")
    is_own = When(folder__in=caller.folders_with(Role.VIEWER), then=F("folder__name"))
    return Case(is_own, default=Value("(shared with you)"))


def hide_other_folders(caller: Caller, subjects: Sequence[ConfigModel], entries: Sequence[dict[str, object]]) -> None:
    """Removes the names that the caller may not see from the entry of each subject."""
    visible_by_field: dict[str, set[str]] = {}
    for subject, entry in zip(subjects, entries, strict=True):
        if not isinstance(subject, Shareable) or caller.may(Role.VIEWER, subject.folder_id):
            continue
        for field in (*subject._meta.fields, *subject._meta.many_to_many):
            if not isinstance(field.related_model, type) or field.name not in entry:
                continue
            if field.name not in visible_by_field:
                rows = caller.restrict(field.related_model._default_manager.all())
                visible_by_field[field.name] = set(rows.values_list("name", flat=True))
            visible = visible_by_field[field.name]
            names = entry[field.name]
            if isinstance(names, list):
                entry[field.name] = [name for name in names if name in visible]
            elif names not in visible:
                entry[field.name] = None
