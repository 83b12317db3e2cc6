"""Saving and deleting a configured object, the same way for the admin, the API and files."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import ManyToManyRel, ManyToOneRel, ProtectedError, QuerySet

from orchestrator.access import audit
from orchestrator.access.caller import Caller, folder_id_of
from orchestrator.access.models import Role
from orchestrator.config.models import ConfigModel, InFolder
from orchestrator.config.paths import fields_by_path
from orchestrator.config.values import EMPTY
from orchestrator.editing.entries import Entry, flat_entry
from orchestrator.editing.rules import rules_for
from orchestrator.vault.fields import SecretField


@dataclass
class Change:
    verb: str  # created, changed, deleted or unchanged
    subject: ConfigModel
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

    def __init__(self, subject: ConfigModel | None) -> None:
        self.exists = subject is not None
        self.entry: Entry = flat_entry(subject) if subject else {}
        fields = fields_by_path(type(subject)) if subject else {}
        self._secrets = {
            path: getattr(subject, each.name)
            for path, each in fields.items()
            if isinstance(each, SecretField) and path not in self.entry
        }

    def change_to(self, subject: ConfigModel) -> Change:
        now = Snapshot(subject)
        pairs = {path: (self.entry.get(path), now.entry.get(path)) for path in self.entry | now.entry}
        fields = {path: (old, new) for path, (old, new) in pairs.items() if _differ(old, new)}
        for path, secret in now._secrets.items():
            if _differ(old := self._secrets.get(path), secret):
                fields[path] = (old and "(secret)", secret and "(new secret)")
        return Change("created" if not self.exists else "changed" if fields else "unchanged", subject, fields)


def _differ(old: Any, new: Any) -> bool:
    return bool(old != new) and not (old in EMPTY and new in EMPTY)


class Edit:
    """One caller's change to one object. Create it, set the object's fields, and call `save` in a transaction."""

    def __init__(self, subject: ConfigModel, caller: Caller, *, role: Role = Role.EDITOR) -> None:
        self.subject = subject
        self.caller = caller
        self._role = role
        self._before = Snapshot(None if subject._state.adding else subject)

    def validate(self) -> None:
        """Raises PermissionDenied, or a ValidationError that is keyed by field name."""
        subject = self.subject
        self.caller.require(self._role, folder_id_of(subject))
        # Not full_clean(), which goes on after a step has failed, and so reports errors that follow from the first.
        subject.clean_fields()
        rules_for(type(subject)).check_caller(subject, self.caller)
        subject.clean()
        subject.validate_unique()
        subject.validate_constraints()

    def save(self, *, even_if_unchanged: bool = False, check_dependants: bool = True) -> Change:
        """Validates, stores and audits the change.

        A form saves `even_if_unchanged`, since pressing Save is how an administrator approves an editor's process.
        Whoever turns off `check_dependants` must call `check_still_usable` before the transaction ends.
        """
        subject, rules = self.subject, rules_for(type(self.subject))
        self.validate()
        change = self._before.change_to(subject)
        if change.verb == "unchanged" and not even_if_unchanged:
            return change
        rules.before_save(subject, self.caller)
        subject.save()
        for name, targets in subject.pending_links.items():
            getattr(subject, name).set(targets)
        if change.verb == "changed" and check_dependants:
            check_still_usable(subject)
        if change.verb != "unchanged":
            rules.on_saved(subject, self.caller)
            audit.record(self.caller, change.verb, subject, change.fields)
        return change


def _dependants(subject: ConfigModel) -> Iterator[QuerySet[Any]]:
    for relation in subject._meta.get_fields(include_hidden=True):
        if isinstance(relation, ManyToOneRel | ManyToManyRel) and not relation.parent_link:
            model: Any = relation.related_model
            if issubclass(model, InFolder) and model.protects_references and relation.field.name != "shared_with":
                yield model._base_manager.filter(**{relation.field.name: subject.pk})


def check_still_usable(subject: ConfigModel) -> None:
    """Moving or unsharing an object must not leave another folder referring to it."""
    if isinstance(subject, InFolder) and subject.pk:
        for users in _dependants(subject):
            if not all(map(subject.usable_from, users.values_list("folder", flat=True).distinct())):
                kind = users.model._meta.verbose_name
                raise ValidationError({"folder": f"It is used by a {kind} whose folder would lose access to it."})


def why_undeletable(subject: ConfigModel, caller: Caller) -> str:
    if reason := rules_for(type(subject)).why_undeletable(subject, caller):
        return reason
    # Links count too: a trigger that lost its last named robot would run on any robot.
    for users in _dependants(subject):
        if users.exists():
            user, kind = caller.restrict(users).first(), users.model._meta.verbose_name
            return f"the {kind} {user.name!r} uses it" if user else f"a {kind} of another folder uses it"
    return ""


def delete(subject: ConfigModel, caller: Caller) -> Change:
    caller.require(Role.EDITOR, folder_id_of(subject))
    if not (reason := why_undeletable(subject, caller)):
        try:
            rules_for(type(subject)).before_delete(subject, caller)
            audit.record(caller, "deleted", subject)
            subject.delete()
        except ProtectedError as error:
            reason = f"it has {next(iter(error.protected_objects))._meta.verbose_name_plural}"
    if reason:
        raise ValidationError(f"It cannot be deleted, since {reason}.", code="conflict")
    return Change("deleted", subject)
