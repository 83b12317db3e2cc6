"""Saving and deleting a configured object, the same way for the admin, the API and files."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import ManyToManyRel, ManyToOneRel, ProtectedError, QuerySet

from orchestrator.access import audit
from orchestrator.access.caller import Caller
from orchestrator.config.entries import Entry, flat_entry
from orchestrator.config.layout import fields_by_path
from orchestrator.config.models import Configured, InFolder
from orchestrator.config.values import EMPTY
from orchestrator.vault.fields import SecretField


@dataclass
class Change:
    verb: str  # created, changed, deleted or unchanged
    subject: Configured
    fields: audit.Changes = field(default_factory=dict)

    def __str__(self) -> str:
        summary = f"{self.verb} {self.subject._meta.verbose_name} {self.subject.name}"
        changed = self.fields if self.verb == "changed" else {}
        details = [f"{path}: {_shown(old)} -> {_shown(new)}" for path, (old, new) in changed.items()]
        # The secret itself stays out, since this text ends up in the logs of deployments.
        details += (
            f"{path}: one was made, and is not shown. Give your own, or press New secret on its page."
            for path in self.subject.shown_once
        )
        return "\n  ".join([summary, *details])


def _shown(value: Any) -> str:
    if value in EMPTY:
        return "(none)"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, bool | list | dict) else str(value)


class Snapshot:
    """An object's fields at one moment, to tell later what has changed."""

    def __init__(self, subject: Configured | None) -> None:
        self.exists = subject is not None
        self.entry: Entry = flat_entry(subject) if subject else {}
        fields = fields_by_path(type(subject)) if subject else {}
        self._secrets = {
            path: getattr(subject, each.name)
            for path, each in fields.items()
            if isinstance(each, SecretField) and path not in self.entry
        }

    def change_to(self, subject: Configured) -> Change:
        now = Snapshot(subject)
        pairs = {path: (self.entry.get(path), now.entry.get(path)) for path in self.entry | now.entry}
        fields = {path: (old, new) for path, (old, new) in pairs.items() if _differ(old, new)}
        for path, secret in now._secrets.items():
            if _differ(old := self._secrets.get(path), secret):
                fields[path] = (old and "(secret)", secret and "(new secret)")
        return Change("created" if not self.exists else "changed" if fields else "unchanged", subject, fields)


def _differ(old: Any, new: Any) -> bool:
    return bool(old != new) and not (old in EMPTY and new in EMPTY)


def announce(change: Change, caller: Caller) -> None:
    """To be called once the object and its links are stored."""
    if change.verb != "unchanged":
        change.subject.after_change()
        audit.record(caller, change.verb, change.subject, change.fields)


def save(subject: Configured, before: Snapshot, caller: Caller) -> Change:
    change = before.change_to(subject)
    if change.verb != "unchanged":
        subject.save()
        for name, targets in subject.links.items():
            getattr(subject, name).set(targets)
        announce(change, caller)
    return change


def _dependants(subject: Configured) -> Iterator[QuerySet[Any]]:
    for relation in subject._meta.get_fields(include_hidden=True):
        if isinstance(relation, ManyToOneRel | ManyToManyRel) and not relation.parent_link:
            model: Any = relation.related_model
            if issubclass(model, InFolder) and model.keeps_what_it_uses and relation.field.name != "shared_with":
                yield model._base_manager.filter(**{relation.field.name: subject.pk})


def check_still_usable(subject: Configured) -> None:
    """Moving or unsharing an object must not leave another folder referring to it."""
    if isinstance(subject, InFolder) and subject.pk:
        for users in _dependants(subject):
            if not all(map(subject.usable_from, users.values_list("folder", flat=True).distinct())):
                kind = users.model._meta.verbose_name
                raise ValidationError({"folder": f"It is used by a {kind} whose folder would lose access to it."})


def why_undeletable(subject: Configured, caller: Caller) -> str:
    subject.editor = caller
    if reason := subject.why_permanent():
        return reason
    # Links count too: a trigger that lost its last named robot would run on any robot.
    for users in _dependants(subject):
        if users.exists():
            user, kind = caller.restrict(users).first(), users.model._meta.verbose_name
            return f"the {kind} {user.name!r} uses it" if user else f"a {kind} of another folder uses it"
    return ""


def delete(subject: Configured, caller: Caller) -> Change:
    if not (reason := why_undeletable(subject, caller)):
        try:
            audit.record(caller, "deleted", subject)
            subject.delete()
        except ProtectedError as error:
            reason = f"it has {next(iter(error.protected_objects))._meta.verbose_name_plural}"
    if reason:
        raise ValidationError(f"It cannot be deleted, since {reason}.", code="conflict")
    return Change("deleted", subject)
