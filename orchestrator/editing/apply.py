"""Creates or updates objects by name, all or nothing. YAML, CSV, XLSX and the API all come here."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction

from orchestrator.access.caller import Caller, folder_id_of
from orchestrator.access.models import DEFAULT_FOLDER_NAME, Role
from orchestrator.config.fields import clean_name, one_text
from orchestrator.config.models import ConfigModel
from orchestrator.config.paths import by_path
from orchestrator.editing import registry, saving
from orchestrator.editing.entries import Entry, EntryReader
from orchestrator.editing.registry import ConfigList
from orchestrator.editing.saving import Change, Edit
from orchestrator.text.words import error_messages, suggestion

MAX_PROBLEMS = 50


class Row(dict[str, Any]):
    """An entry that came from a spreadsheet."""

    number = 0


def entries_by_list(document: Any) -> dict[ConfigList, list[Entry]]:
    lists = {each.name: each for each in registry.in_order()}
    if not isinstance(document, dict) or not document:
        raise ValidationError(f"The file must have one or more of these lists: {', '.join(lists)}.")
    for name, entries in document.items():
        if name not in lists:
            raise ValidationError(f"{name}: There is no such list.{suggestion(str(name), lists)}")
        if not isinstance(entries, list | None) or not all(isinstance(entry, dict) for entry in entries or []):
            raise ValidationError(f"{name}: Give a list of entries, each starting with '- name: ...'.")
    return {each: document[name] or [] for name, each in lists.items() if name in document}


def kind_for(config_list: ConfigList, entry: Entry, existing: ConfigModel | None = None) -> type[ConfigModel]:
    kinds = config_list.kinds
    named = [kind for kind in kinds if kind in entry]
    chosen = [kind for kind in named if entry[kind] is not None] or named
    if len(chosen) == 1:
        return kinds[chosen[0]]
    if not kinds or (existing and not chosen):
        return type(existing) if existing else config_list.model
    for key in entry:
        if not chosen and (hint := suggestion(str(key), kinds)):
            raise ValidationError({str(key): f"There is no such field.{hint}"})
    raise ValidationError(f"Give exactly one of {', '.join(chosen or kinds)}.")


def identity(config_list: ConfigList, entry: Entry) -> dict[str, str]:
    """The lookup that finds the entry's object, if it exists."""
    if not isinstance(entry.get("name"), str | int) or not (name := clean_name(str(entry["name"]))):
        raise ValidationError({"name": "It needs a name."})
    if not config_list.named_per_folder:
        return {"name": name}
    return {"name": name, "folder__name": clean_name(one_text(entry.get("folder") or DEFAULT_FOLDER_NAME))}


@dataclass
class Applier:
    caller: Caller
    resolves_environment: bool = False

    def apply(self, document: Any, *, dry_run: bool = False, prune: bool = False) -> list[Change]:
        lists = entries_by_list(document)
        with transaction.atomic():
            applied = {each: self._apply_list(each, entries) for each, entries in lists.items()}
            done = [change for found in applied.values() for change in found if change.verb != "unchanged"]
            for config_list in reversed(applied) if prune else ():
                done += self._prune(config_list, keep={change.subject.pk for change in applied[config_list]})
            # Last, because one file may move an object together with all that use it.
            for change in done:
                if change.verb == "changed":
                    with _blamed_on(change.subject):
                        saving.check_still_usable(change.subject)
            transaction.set_rollback(dry_run)
        return done

    def _apply_list(self, config_list: ConfigList, entries: list[Entry]) -> list[Change]:
        done, problems, seen = [], [], set()
        for position, entry in enumerate(entries, start=1):
            try:
                lookup = identity(config_list, entry)
                if tuple(lookup.values()) in seen:
                    raise ValidationError({"name": "The file has this name twice."})
                seen.add(tuple(lookup.values()))
                existing = config_list.locked().filter(**lookup).first()
                done.append(self.put(config_list, entry, existing, check_dependants=False))
            except (ValidationError, PermissionDenied) as error:
                place = f"{config_list.noun} {repr(str(entry['name'])) if entry.get('name') else position}"
                place = f"row {entry.number}, {place}" if isinstance(entry, Row) else place
                found = error_messages(error) if isinstance(error, ValidationError) else [str(error)]
                problems += [f"{place}: {sentence}" for sentence in found]
                if len(problems) >= MAX_PROBLEMS:
                    break
        # Later lists are not tried: they would only report that these entries are missing.
        if problems:
            raise ValidationError(problems)
        return done

    def put(
        self, config_list: ConfigList, entry: Entry, existing: ConfigModel | None, *, check_dependants: bool = True
    ) -> Change:
        """Must be called in a transaction."""
        if existing:
            if not self.caller.may(Role.EDITOR, folder_id_of(existing)):
                raise PermissionDenied("This name is held in a folder that you cannot edit.")
            existing = existing.specific()
        model = kind_for(config_list, entry, existing)
        edit = Edit(existing or model(), self.caller)
        edit.subject = _as_kind(edit.subject, model, config_list)
        own = {key: value for key, value in entry.items() if key not in config_list.kinds or key in model.sections}
        EntryReader(self.caller, self.resolves_environment).fill(edit.subject, own)
        try:
            return edit.save(check_dependants=check_dependants)
        except ValidationError as error:
            raise by_path(error, model) from None

    def _prune(self, config_list: ConfigList, keep: set[int]) -> Iterator[Change]:
        for row in self.caller.restrict(config_list.rows(), Role.EDITOR).order_by("name"):
            subject = row.specific()
            if subject.pk not in keep and not subject.is_built_in:
                with _blamed_on(subject):
                    if work := subject.waiting_work() or subject.active_work():
                        raise ValidationError(f"It cannot be pruned, since it has {work}.")
                    yield saving.delete(subject, self.caller)


def _as_kind(existing: ConfigModel, model: type[ConfigModel], config_list: ConfigList) -> ConfigModel:
    """The same object with another source, so that it keeps its history."""
    if type(existing) is model:
        return existing
    shared = {field.attname: getattr(existing, field.attname) for field in config_list.model._meta.fields}
    subject = model(**shared)
    subject.pk, subject._state.adding = existing.pk, False
    existing.delete(keep_parents=True)
    return subject


@contextmanager
def _blamed_on(subject: ConfigModel) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        place = f"{subject._meta.verbose_name} {subject.name!r}"
        raise ValidationError([f"{place}: {sentence}" for sentence in error_messages(error)]) from None
