"""The input for a connection's objects. Each object has a field for each key that its connector takes."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.forms.renderers import BaseRenderer
from django.template.loader import render_to_string
from django.utils.safestring import SafeString

from orchestrator.config import values
from orchestrator.config.paths import AnyField
from orchestrator.console.widgets import YamlInput, apply_theme, form_field_options
from triggers.connector import contract
from triggers.connector.contract import Connector, Record
from triggers.connector.models.connections import validate_objects

SPARE_OBJECTS = 3  # This many can be added with one save.
MAX_OBJECTS = 1000


def group_name(connector_name: str) -> str:
    """The name by which the Connector dropdown shows and hides that connector's fields."""
    return f"objects-{connector_name}"


class ObjectForm(forms.Form):
    """The fields of one object. It only shows and reads them. The connector checks the values."""

    def __init__(self, connector: type[Connector], entry: Record, prefix: str, data: Mapping[str, Any] | None = None):
        super().__init__(data, prefix=prefix, use_required_attribute=False)
        self.defaults = {"name": "", **connector.object_keys}
        self.fields["shown"] = forms.CharField(widget=forms.HiddenInput, initial=json.dumps(entry))
        for key, default in self.defaults.items():
            field = _create_field(default, connector.object_choices.get(key, ()))
            field.initial = _to_text(entry.get(key, default))
            field.help_text = connector.object_help.get(key, "")
            self.fields[key] = field
        self.fields["name"].label = "Object name"
        self.fields["name"].help_text = "The type of record, such as order."
        self.title = entry.get("name", "")
        self.is_spare = not entry
        if entry:
            self.fields["is_removed"] = forms.BooleanField(label="Remove this object")
        apply_theme(self)

    def read(self) -> Record:
        """Returns the object's entry, which is empty if there is to be none."""
        if self.data.get(self.add_prefix("is_removed")):
            return {}
        shown = _parse_or_keep(self["shown"].data or "")
        entry = shown if isinstance(shown, dict) else {}
        for key, default in self.defaults.items():
            text = (self[key].data or "").replace("\r\n", "\n").strip()
            # A value that the user has left alone stays exactly as it is.
            if text == _to_text(entry.get(key, default)).strip():
                continue
            if text:
                entry[key] = _from_text(text, default)
            else:
                entry.pop(key, None)
        if entry:
            entry.setdefault("name", "")
        return entry


def _create_field(default: object, choices: tuple[str, ...]) -> forms.Field:
    if isinstance(default, bool):
        return forms.ChoiceField(choices=[("false", "No"), ("true", "Yes")])
    if choices:
        return forms.ChoiceField(choices=[(choice, choice) for choice in choices])
    if default is None or isinstance(default, dict):
        return forms.CharField(widget=forms.Textarea({"rows": 3, "spellcheck": "false"}))
    return forms.CharField()


def _to_text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, dict):
        return "\n".join(f"{name}: {item}" for name, item in value.items())
    return value if isinstance(value, str) else json.dumps(value)


def _from_text(text: str, default: object) -> object:
    """Returns a value of the default's type. Text that is none stays text, so the form can show it with the error."""
    if default is None or isinstance(default, str):
        return text
    if not isinstance(default, dict):
        return _parse_or_keep(text)
    lines = [line.partition(":") for line in text.splitlines() if line.strip()]
    if not all(colon for _, colon, _ in lines):
        return text
    return {name.strip(): value.strip() for name, _, value in lines}


def _parse_or_keep(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


class ObjectsWidget(forms.Widget):
    """Its value is the list as YAML text, like that of any other free-form field."""

    def __init__(self, model_field: AnyField) -> None:
        super().__init__()
        self.model_field = model_field

    def id_for_label(self, id_: str) -> str:
        return ""

    def render(
        self, name: str, value: object, attrs: Mapping[str, object] | None = None, renderer: BaseRenderer | None = None
    ) -> SafeString:
        entries: list[Record] = []
        with suppress(ValidationError):
            parsed = values.read(self.model_field, value)
            if isinstance(parsed, list):
                entries = [entry for entry in parsed if isinstance(entry, dict)]
        groups = {}
        for connector_name, connector in contract.installed().items():
            if "objects" not in connector.uses:
                continue
            group = group_name(connector_name)
            # Another connector's keys must not be carried over when the user changes the connector.
            own = [{key: entry[key] for key in entry if key in {"name", *connector.object_keys}} for entry in entries]
            own += [{}] * SPARE_OBJECTS
            groups[group] = [ObjectForm(connector, entry, f"{group}-{index}") for index, entry in enumerate(own)]
        return render_to_string("triggers/objects_input.html", {"name": name, "groups": groups})

    def value_from_datadict(self, data: Mapping[str, Any], files: object, name: str) -> object:
        connector_name = data.get("connector", "")
        connector = contract.installed().get(connector_name)
        group = group_name(connector_name)
        # The browser posts the whole list as empty. If it has a text, that replaces the single fields.
        if data.get(name) or connector is None or group not in data:
            return data.get(name)
        entries = []
        for index in range(MAX_OBJECTS):
            if f"{group}-{index}-name" not in data:
                break
            entries.append(ObjectForm(connector, {}, f"{group}-{index}", data).read())
        return YamlInput(self.model_field).prepare_value([entry for entry in entries if entry])


class ObjectsInput(YamlInput):
    def __init__(self, model_field: AnyField) -> None:
        super().__init__(model_field, **form_field_options(model_field) | {"help_text": ""})
        self.widget = ObjectsWidget(model_field)

    def validate(self, value: list[Record]) -> None:
        validate_objects(value)
        if not all(entry["name"] for entry in value):
            raise ValidationError("Give each object a name.")
