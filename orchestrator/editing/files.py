"""The configuration as YAML, and its triggers as a spreadsheet with one dotted column for each field."""

import json
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from django.core.exceptions import ValidationError
from django.db import models

from orchestrator.access.caller import Caller
from orchestrator.config import documents
from orchestrator.config.fields import DateTimeField, ListField
from orchestrator.config.models import ConfigModel
from orchestrator.config.paths import AnyField, fields_by_path, nested
from orchestrator.config.values import EMPTY
from orchestrator.editing import registry
from orchestrator.editing.apply import Row
from orchestrator.editing.entries import flat_entry
from orchestrator.editing.export import by_name
from orchestrator.editing.export import export as export_document
from orchestrator.tables.dates import DateSpelling
from orchestrator.tables.reading import column_key, read_table
from orchestrator.tables.writing import write_table
from orchestrator.text.words import suggestion
from orchestrator.vault.fields import SecretField

FORMATS = ("yaml", "csv", "xlsx")
TABLE_LIST = "triggers"


def format_of(file_name: str) -> str:
    ending = PurePath(file_name).suffix.lower()
    return {".csv": "csv", ".tsv": "csv", ".txt": "csv", ".xlsx": "xlsx", ".xls": "xlsx"}.get(ending, "yaml")


def load(file_name: str, content: bytes, encoding: str = "") -> Any:
    if format_of(file_name) == "yaml":
        return documents.load(content, encoding)
    return {TABLE_LIST: _read_rows(content, encoding)}


def export(caller: Caller, chosen_format: str) -> bytes:
    if chosen_format == "yaml":
        return documents.dump(export_document(caller)).encode()
    return export_table(by_name(caller.restrict(registry.named(TABLE_LIST).rows())), chosen_format)


def export_table(subjects: Sequence[ConfigModel], chosen_format: str) -> bytes:
    flat = [flat_entry(subject) | {"kind": getattr(subject, "kind", "")} for subject in subjects]
    paths = {path: None for entry in flat for path in entry} or dict.fromkeys(_columns())
    columns = list(dict.fromkeys(["name", "kind", *paths]))
    rows = ([_cell(entry.get(column)) for column in columns] for entry in flat)
    return write_table([columns, *rows], chosen_format, TABLE_LIST)


def _columns() -> dict[str, AnyField]:
    kinds = registry.named(TABLE_LIST).models
    return {path: field for model in kinds for path, field in fields_by_path(model).items()}


def _cell(value: Any) -> str:
    if value in EMPTY:
        return ""
    is_plain = isinstance(value, list) and all(isinstance(v, str) and "," not in v and v[:1] != "[" for v in value)
    if is_plain:
        return ", ".join(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _read_rows(content: bytes, encoding: str) -> list[Row]:
    fields = _columns()
    table = read_table(content, [*fields, "kind"], encoding)
    if unknown := [column for column in table.columns if column not in fields and column != "kind"]:
        raise ValidationError(
            f"column {unknown[0]}: There is no such field.{suggestion(column_key(unknown[0]), fields)}"
        )
    moments = [column for column in table.columns if isinstance(fields.get(column), DateTimeField)]
    spelling = DateSpelling(cells[column] for _, cells in table.rows for column in moments)
    rows, problems = [], []
    for number, cells in table.rows:
        try:
            rows.append(row := Row(_entry(cells, fields, spelling)))
            row.number = number
        except ValidationError as error:
            problems += [f"row {number}: {path}: {' '.join(found)}" for path, found in error.message_dict.items()]
    if problems:
        raise ValidationError(problems)
    return rows


def _entry(cells: dict[str, str], fields: dict[str, AnyField], spelling: DateSpelling) -> dict[str, Any]:
    """An empty cell is the field's default, but in the columns of another kind, and for a secret, nothing."""
    kind = cells.pop("kind", "").strip().lower()
    if kind and kind not in (kinds := registry.named(TABLE_LIST).kinds):
        raise ValidationError({"kind": f"{kind!r} is not one of {', '.join(kinds)}."})
    sections = {"", kind} | {path.rpartition(".")[0] for path, cell in cells.items() if cell.strip()}
    flat: dict[str, Any] = {}
    for path, cell in cells.items():
        field, text = fields[path], cell.strip()
        if path.rpartition(".")[0] not in sections or (isinstance(field, SecretField) and not text):
            continue
        try:
            flat[path] = _value(field, text, spelling) if not isinstance(field, models.TextField) else cell
        except ValidationError as error:
            raise ValidationError({path: error}) from None
    return ({kind: {}} if kind else {}) | nested(flat)


def _value(field: AnyField, text: str, spelling: DateSpelling) -> Any:
    if text and isinstance(field, DateTimeField):
        return spelling.to_iso(text)
    if text.startswith('["') and isinstance(field, ListField | models.ManyToManyField):
        return documents.parse(text)
    return text
