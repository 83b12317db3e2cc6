"""How a value in an item's data is shown in a form field, and read from it again without changing its type."""

import json
from enum import StrEnum

from django import forms
from django.core.exceptions import ValidationError

from orchestrator.config.json import parse_json
from orchestrator.console.widgets import TextInput
from orchestrator.text.json_value import JsonValue
from orchestrator.text.strings import make_storable

MAX_ROWS = 12


class ValueType(StrEnum):
    TEXT = "text"
    NUMBER = "number"
    BOOLEAN = "true or false"
    JSON = "JSON"


TYPES_BY_SCHEMA_NAME = {
    "string": ValueType.TEXT,
    "number": ValueType.NUMBER,
    "integer": ValueType.NUMBER,
    "boolean": ValueType.BOOLEAN,
    "object": ValueType.JSON,
    "array": ValueType.JSON,
}


def type_of(value: object) -> ValueType:
    if isinstance(value, bool):
        return ValueType.BOOLEAN
    if isinstance(value, int | float):
        return ValueType.NUMBER
    if isinstance(value, dict | list):
        return ValueType.JSON
    return ValueType.TEXT


def type_in_schema(schema: object) -> ValueType:
    declared = schema.get("type", []) if isinstance(schema, dict) else []
    names = [declared] if isinstance(declared, str) else declared
    return next((found for name, found in TYPES_BY_SCHEMA_NAME.items() if name in names), ValueType.TEXT)


def to_text(value: object, value_type: ValueType) -> str:
    if value is None:
        return ""
    if value_type == ValueType.TEXT and isinstance(value, str):
        # A browser sends every kind of line break as the same one, and drops one at the start.
        return value.replace("\r\n", "\n").replace("\r", "\n").lstrip("\n")
    return json.dumps(value, ensure_ascii=False, indent=2)


def from_text(text: str, value_type: ValueType) -> JsonValue:
    if value_type == ValueType.TEXT:
        return text
    if not text.strip():
        return None
    try:
        value: JsonValue = parse_json(text)
    except (ValueError, RecursionError) as error:
        if value_type == ValueType.JSON:
            raise ValidationError(f'This is not JSON, such as {{"name": "Smith"}}: {error}.') from None
        value = text
    if value_type != ValueType.JSON and type_of(value) != value_type:
        expected = "a number, such as 1234.50" if value_type == ValueType.NUMBER else value_type
        raise ValidationError(f"This must be {expected}.")
    if make_storable(value) != value:
        raise ValidationError("This has a character that cannot be stored, such as \\u0000.")
    return value


def create_field(label: str, value_type: ValueType, text: str) -> forms.Field:
    widget: forms.Widget = forms.TextInput()
    if value_type == ValueType.BOOLEAN:
        widget = forms.Select(choices=[("", "(not set)"), ("true", "true"), ("false", "false")])
    elif value_type == ValueType.JSON or "\n" in text:
        widget = forms.Textarea({"rows": min(text.count("\n") + 3, MAX_ROWS), "spellcheck": "false"})
    return TextInput(label=f"{label} ({value_type})", initial=text, required=False, strip=False, widget=widget)
