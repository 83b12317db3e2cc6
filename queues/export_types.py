"""The column of an export that names the types in an item's data, so that an upload gives the same data again.

A cell cannot tell false from "false", or an empty text from a key that the item does not have.
"""

import json
from collections.abc import Mapping

from django.core.exceptions import ValidationError

from orchestrator.tables.numbers import parse_number
from orchestrator.tables.writing import is_number
from orchestrator.text.words import parse_boolean

COLUMN = "export_types"


def describe(data: Mapping[str, object]) -> dict[str, str] | None:
    """Text that is not blank needs no entry."""
    types = {}
    for key, value in data.items():
        if isinstance(value, bool):
            types[key] = "boolean"
        elif is_number(value):
            types[key] = "number"
        elif isinstance(value, dict | list):
            types[key] = "json"
        elif value is None:
            types[key] = "null"
        elif not str(value).strip():
            types[key] = "text"
    return types or None


def parse(cell: str) -> Mapping[str, object]:
    types = _parse_json(cell.strip() or "{}")
    if not isinstance(types, dict):
        raise ValidationError("It is not as it was exported. Export the items again, or empty this cell.")
    return types


def read_value(cell: str, type_name: object) -> object:
    if not cell.strip():
        return cell if type_name == "text" else None
    if type_name == "boolean":
        return parse_boolean(cell.strip())
    if type_name == "json":
        return _parse_json(cell)
    if type_name == "number":
        return parse_number(cell)
    return cell


def _parse_json(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise ValidationError("It was exported as JSON, and is no longer valid JSON.") from None
