"""One object, from and to its entry in a file or a request."""

from dataclasses import dataclass
from typing import Any

from django.core.exceptions import ValidationError

from orchestrator.access.caller import Caller
from orchestrator.config import values
from orchestrator.config.fields import clean_name, one_text
from orchestrator.config.models import ConfigModel, NamedPerFolder
from orchestrator.config.paths import AnyField, fields_by_path, nested
from orchestrator.text.words import suggestion
from orchestrator.vault.fields import SecretField

Entry = dict[str, Any]


def flat_entry(subject: ConfigModel) -> Entry:
    """By dotted path, without secrets."""
    return {
        path: values.write(subject, field)
        for path, field in fields_by_path(type(subject)).items()
        if not isinstance(field, SecretField) or subject.reveals(field.name)
    }


def entry_of(subject: ConfigModel, *, with_empty: bool) -> Entry:
    fields = fields_by_path(type(subject))

    def says_something(path: str, value: Any) -> bool:
        return with_empty or value not in values.EMPTY or fields[path].get_default() not in values.EMPTY

    entry = nested({path: value for path, value in flat_entry(subject).items() if says_something(path, value)})
    if kind := getattr(subject, "kind", None):
        entry.setdefault(kind, {})  # An empty section still says what kind it is.
    return entry


def paths_in(model: type[ConfigModel], entry: Entry) -> Entry:
    """The entry by dotted path. Refuses a field that the model does not have."""
    fields, flat, errors = fields_by_path(model), {}, {}
    for key, value in entry.items():
        if key not in model.sections:
            flat[str(key)] = value
        elif value is None:
            flat |= {path: None for path in fields if path.startswith(f"{key}.")}
        elif isinstance(value, dict):
            flat |= {f"{key}.{inner}": item for inner, item in value.items()}
        else:
            example = next(path for path in fields if path.startswith(f"{key}.")).partition(".")[2]
            errors[key] = f"Give its fields here, as in {{{example}: ...}}."
    for path in flat:
        if path not in fields:
            leaf = path.rpartition(".")[2]
            misplaced = [known for known in fields if known.rpartition(".")[2] == leaf]
            hint = f" Did you mean {misplaced[0]}?" if misplaced else suggestion(path, [*fields, *model.sections])
            errors[path] = f"There is no such field.{hint}"
    if errors:
        raise ValidationError(errors)
    return flat


@dataclass
class EntryReader:
    caller: Caller
    # Over HTTP, {env: NAME} would let a user read the server's own environment.
    resolves_environment: bool = False

    def fill(self, subject: ConfigModel, entry: Entry) -> None:
        """Sets the fields that the entry has. The others stay, unless the entry supersedes them."""
        given, errors = paths_in(type(subject), entry), {}
        fields = {path: field for path, field in fields_by_path(type(subject)).items() if path in given}
        for path, field in fields.items():
            try:
                self._set(subject, field, given[path])
            except ValidationError as error:
                errors[path] = error
        if errors:
            raise ValidationError(errors)
        names = {field.name for field in fields.values()}
        for name in set(subject.superseded_by(names)) - names:
            self._set(subject, next(f for f in fields_by_path(type(subject)).values() if f.name == name), None)

    def _set(self, subject: ConfigModel, field: AnyField, raw: Any) -> None:
        if field.many_to_many:
            names = raw if isinstance(raw, list) else one_text(raw or "").split(",")
            linked = {target.name: target for target in subject.linked(field.name)}
            wanted = dict.fromkeys(filter(None, (clean_name(one_text(name)) for name in names)))
            subject.pending_links[field.name] = [linked.get(name) or self.find(subject, field, name) for name in wanted]
        elif field.is_relation and raw not in (None, ""):
            setattr(subject, field.name, self.find(subject, field, clean_name(one_text(raw))))
        elif isinstance(field, SecretField):
            setattr(subject, field.name, values.read_secret(raw, environment=self.resolves_environment))
            subject.secrets_given.add(field.name)
        else:
            setattr(subject, field.attname, values.read(field, raw))

    def find(self, subject: ConfigModel, field: AnyField, name: str) -> Any:
        model: Any = field.related_model
        visible = self.caller.restrict(model._default_manager.all())
        if issubclass(model, NamedPerFolder):
            visible = visible.filter(folder=subject.serializable_value("folder"))
        if found := visible.filter(name=name).first():
            return found
        hint = suggestion(name, visible.values_list("name", flat=True)[:1000])
        raise ValidationError(f"There is no {model._meta.verbose_name} named {name!r}.{hint}")
