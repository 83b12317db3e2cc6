"""Creates or updates objects from the entries of a YAML file, a spreadsheet or an API request."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction

from orchestrator.access.caller import Caller, folder_id_of
from orchestrator.access.models import DEFAULT_FOLDER_NAME, Role
from orchestrator.config.fields import clean_name, scalar_as_text
from orchestrator.config.models import ConfigModel
from orchestrator.config.paths import fields_by_path, key_errors_by_path
from orchestrator.editing import registry, saving
from orchestrator.editing.changes import Change
from orchestrator.editing.entries import Entry, EntryReader, RowEntry, describe_unknown_path
from orchestrator.editing.registry import ConfigList
from orchestrator.text.progress import NO_PROGRESS, Progress
from orchestrator.text.words import error_messages, suggestion

MAX_ERRORS = 50


def entries_by_list(document: object) -> dict[ConfigList, list[Entry]]:
    """Checks the document's outline, and returns its lists in the order in which to apply them."""
    lists = {config_list.name: config_list for config_list in registry.in_order()}
    if not isinstance(document, dict) or not document:
        raise ValidationError(f"The file must have one or more of these lists: {', '.join(lists)}.")
    for name, entries in document.items():
        if name not in lists:
            raise ValidationError(f"{name}: There is no such list.{suggestion(str(name), lists)}")
        if entries is None:
            continue
        if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
            raise ValidationError(f"{name}: Give a list of entries, each starting with '- name: ...'.")
    return {lists[name]: document[name] or [] for name in lists if name in document}


def kind_for(config_list: ConfigList, entry: Entry, existing: ConfigModel | None = None) -> type[ConfigModel]:
    """Returns the model for an entry. For a trigger, a section such as `schedule` chooses it."""
    kinds = config_list.kinds
    mentioned = [kind for kind in kinds if kind in entry]
    # An empty section chooses the kind only if no other section has a value.
    chosen = [kind for kind in mentioned if entry[kind] is not None] or mentioned
    if len(chosen) == 1:
        return kinds[chosen[0]]
    if chosen:
        raise ValidationError(f"Give exactly one of {', '.join(chosen)}.")
    if existing:
        return type(existing)
    if not kinds:
        return config_list.model
    paths = [path for model in config_list.models for path in fields_by_path(model)]
    sections = [section for model in config_list.models for section in model.sections]
    known = [*paths, *kinds, *sections]
    errors = {str(key): describe_unknown_path(str(key), known) for key in entry if key not in known}
    if errors:
        raise ValidationError(errors)
    raise ValidationError(f"Give exactly one of {', '.join(kinds)}.")


def lookup_for(config_list: ConfigList, entry: Entry) -> dict[str, str]:
    """Returns the arguments for `filter` that find the entry's object."""
    raw_name = entry.get("name")
    name = clean_name(str(raw_name)) if isinstance(raw_name, str | int) else ""
    if not name:
        raise ValidationError({"name": "The entry needs a name."})
    if not config_list.named_per_folder:
        return {"name": name}
    folder_name = scalar_as_text(entry.get("folder") or DEFAULT_FOLDER_NAME)
    return {"name": name, "folder__name": clean_name(folder_name)}


@dataclass
class Applier:
    """Saves entries for one caller."""

    caller: Caller
    # Only the command line may set this. See `EntryReader`.
    resolves_environment: bool = False
    progress: Progress = NO_PROGRESS

    def apply(self, document: object, *, dry_run: bool = False, prune: bool = False) -> list[Change]:
        """Applies the whole document or nothing, and returns what has changed.

        With `prune`, it also deletes the objects that are missing from the document's lists.
        """
        lists = entries_by_list(document)
        changes: list[Change] = []
        applied_ids: dict[ConfigList, set[int]] = {}
        with transaction.atomic():
            for config_list, entries in lists.items():
                results = self._apply_list(config_list, entries)
                applied_ids[config_list] = {change.subject.pk for change in results}
                changes += [change for change in results if change.verb != "unchanged"]
            if prune:
                # The reverse order deletes an object before the objects that it refers to.
                for config_list in reversed(lists):
                    changes += self._prune(config_list, applied_ids[config_list])
            # This check comes last, because one file may move an object and everything that uses it.
            for change in changes:
                if change.verb == "changed":
                    with _errors_prefixed_with_name(change.subject):
                        saving.check_still_usable(change.subject)
            transaction.set_rollback(dry_run)
        return changes

    def _apply_list(self, config_list: ConfigList, entries: list[Entry]) -> list[Change]:
        changes = []
        errors: list[str] = []
        seen_keys = set()
        for position, entry in enumerate(self.progress.track(f"Applying {config_list.name}", entries), start=1):
            try:
                lookup = lookup_for(config_list, entry)
                key = tuple(lookup.values())
                if key in seen_keys:
                    raise ValidationError({"name": "The file has this name twice."})
                seen_keys.add(key)
                existing = config_list.locked().filter(**lookup).first()
                changes.append(self.save_entry(config_list, entry, existing, check_dependants=False))
            except (ValidationError, PermissionDenied) as error:
                location = _describe_entry(config_list, entry, position)
                messages = error_messages(error) if isinstance(error, ValidationError) else [str(error)]
                errors += [f"{location}: {message}" for message in messages]
                if len(errors) >= MAX_ERRORS:
                    break
        # Stop before the later lists. They would only report that these objects are missing.
        if errors:
            raise ValidationError(errors)
        return changes

    def save_entry(
        self, config_list: ConfigList, entry: Entry, existing: ConfigModel | None, *, check_dependants: bool = True
    ) -> Change:
        """Creates an object from the entry, or updates `existing`. Call it in a transaction."""
        if existing:
            # `Edit` checks this too, but only after the entry is read. Errors from reading it
            # would tell the caller about an object that they may not see.
            if not self.caller.may(Role.EDITOR, folder_id_of(existing)):
                raise PermissionDenied("This name is used in a folder that you cannot edit.")
            existing = existing.specific()
        model = kind_for(config_list, entry, existing)
        edit = saving.Edit(existing or model(), self.caller)
        edit.change_kind(model)
        other_kinds = config_list.kinds.keys() - model.sections.keys()
        own_fields = {key: value for key, value in entry.items() if key not in other_kinds}
        EntryReader(self.caller, self.resolves_environment).fill(edit.subject, own_fields)
        try:
            return edit.save(check_dependants=check_dependants)
        except ValidationError as error:
            # An error that is not from validation, such as a conflict, must keep its class and
            # its code, because they decide the API's status.
            if not hasattr(error, "error_dict"):
                raise
            raise key_errors_by_path(error, model) from None

    def _prune(self, config_list: ConfigList, applied_ids: set[int]) -> list[Change]:
        changes = []
        for row in self.caller.restrict(config_list.rows(), Role.EDITOR).order_by("name"):
            subject = row.specific()
            if subject.pk in applied_ids or subject.is_built_in:
                continue
            with _errors_prefixed_with_name(subject):
                work = subject.waiting_work() or subject.active_work()
                if work:
                    raise ValidationError(f"This {config_list.noun} cannot be pruned, since it has {work}.")
                changes.append(saving.delete(subject, self.caller))
        return changes


def _describe_entry(config_list: ConfigList, entry: Entry, position: int) -> str:
    """Tells the user where to find an entry, such as "row 3, trigger 'invoices'"."""
    name = entry.get("name")
    label = repr(str(name)) if name else position
    if isinstance(entry, RowEntry):
        return f"row {entry.row_number}, {config_list.noun} {label}"
    return f"{config_list.noun} {label}"


@contextmanager
def _errors_prefixed_with_name(subject: ConfigModel) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        prefix = f"{subject._meta.verbose_name} {subject.name!r}"
        raise ValidationError([f"{prefix}: {message}" for message in error_messages(error)]) from None
