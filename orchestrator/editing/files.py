"""Reads and writes configuration files.

A YAML file has all lists. A spreadsheet has only the triggers, with one column for each path.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import PurePath

from django.core.exceptions import ValidationError
from django.db import models

from orchestrator.access.caller import Caller
from orchestrator.config import documents
from orchestrator.config.fields import DateTimeField, ListField
from orchestrator.config.models import ConfigModel
from orchestrator.config.paths import AnyField, fields_by_path, nest, section_of
from orchestrator.config.values import EMPTY
from orchestrator.editing import registry
from orchestrator.editing.entries import Entry, RowEntry, flat_entry
from orchestrator.editing.export import export as export_document
from orchestrator.editing.export import sorted_by_name
from orchestrator.tables.cells import column_key
from orchestrator.tables.dates import DateReader
from orchestrator.tables.numbers import parse_number
from orchestrator.tables.options import NO_OPTIONS, TableOptions
from orchestrator.tables.reading import read_rows, read_table
from orchestrator.tables.writing import CellValue, is_number, write_table
from orchestrator.text.words import error_messages, suggestion
from orchestrator.vault.fields import SecretField

FORMATS = ("yaml", "csv", "xlsx")
SPREADSHEET_LIST = "triggers"
FIRST_COLUMNS = ["name", "kind", "description", "folder"]

_FORMATS_BY_SUFFIX = {
    **dict.fromkeys([".csv", ".tsv", ".txt"], "csv"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "xlsx"),
}


def format_of(file_name: str) -> str:
    return _FORMATS_BY_SUFFIX.get(PurePath(file_name).suffix.lower(), "yaml")


def load(file_name: str, content: bytes, options: TableOptions = NO_OPTIONS) -> object:
    """Reads a file of any format into a document for `Applier.apply`."""
    if format_of(file_name) == "yaml":
        return documents.load(content, options.encoding)
    return {SPREADSHEET_LIST: _read_rows(content, options)}


def export(caller: Caller, file_format: str) -> bytes:
    if file_format == "yaml":
        return documents.dump(export_document(caller)).encode()
    triggers = caller.restrict(registry.get_list(SPREADSHEET_LIST).rows())
    return export_table(sorted_by_name(triggers), file_format)


def export_table(subjects: Sequence[ConfigModel], file_format: str) -> bytes:
    entries = [flat_entry(subject) | {"kind": getattr(subject, "kind", "")} for subject in subjects]
    paths = list(FIRST_COLUMNS)
    for entry in entries:
        paths += entry.keys()
    if not entries:
        # An empty export has every column, so that it can be used as a template.
        paths += _fields_by_column().keys()
    columns = list(dict.fromkeys(paths))
    rows: list[Sequence[CellValue]] = [columns]
    for entry in entries:
        rows.append([_format_cell(entry.get(column)) for column in columns])
    return write_table(rows, file_format, SPREADSHEET_LIST)


def is_export(content: bytes, file_format: str) -> bool:
    """Whether `export` has written the file. YAML that somebody has commented or laid out anew does not count."""
    try:
        if file_format != "yaml":
            rows = read_rows(content, FIRST_COLUMNS, NO_OPTIONS)
            return bool(rows) and rows[0].cells[: len(FIRST_COLUMNS)] == FIRST_COLUMNS
        document = documents.as_json(documents.load(content))
    except ValidationError:
        return False
    return isinstance(document, dict) and "folders" in document and documents.dump(document).encode() == content


def _fields_by_column() -> dict[str, AnyField]:
    """Returns the fields of all kinds of trigger."""
    fields: dict[str, AnyField] = {}
    for model in registry.get_list(SPREADSHEET_LIST).models:
        fields |= fields_by_path(model)
    return fields


def _format_cell(value: object) -> CellValue:
    if value in EMPTY:
        return ""
    if isinstance(value, str) or is_number(value):
        return value
    if isinstance(value, list) and all(_is_safe_between_commas(item) for item in value):
        return ", ".join(value)
    return json.dumps(value, ensure_ascii=False)


def _is_safe_between_commas(item: object) -> bool:
    """An item with a comma would be split on import, and one that starts with [ would look like JSON."""
    return isinstance(item, str) and "," not in item and not item.startswith("[")


def _read_rows(content: bytes, options: TableOptions) -> list[RowEntry]:
    fields = _fields_by_column()
    table = read_table(content, [*fields, "kind"], options)
    dates = []
    for column in table.columns:
        if column not in fields and column != "kind":
            hint = suggestion(column_key(column), fields)
            raise ValidationError(f"column {column}: There is no such field.{hint}")
        if isinstance(fields.get(column), DateTimeField):
            dates += [row.cell(table.columns[column]) for row in table.rows]
    spelling = DateReader(dates)

    entries = []
    errors = []
    for row in table.rows:
        try:
            entries.append(RowEntry(_read_row(table.cells_of(row), fields, spelling), row.number))
        except ValidationError as error:
            errors += [f"row {row.number}: {message}" for message in error_messages(error)]
    if errors:
        raise ValidationError(errors)
    return entries


def _read_row(cells: dict[str, str], fields: dict[str, AnyField], spelling: DateReader) -> Entry:
    """Converts one row to an entry.

    An empty cell resets its field to the default, with two exceptions. The empty columns of other
    kinds are ignored. An empty secret is ignored too, because exports leave secrets out.
    """
    kinds = registry.get_list(SPREADSHEET_LIST).kinds
    kind = cells.pop("kind", "").strip().lower()
    if kind and kind not in kinds:
        raise ValidationError({"kind": f"{kind!r} is not one of {', '.join(kinds)}."})
    filled_sections = {section_of(path) for path, cell in cells.items() if cell.strip()}
    used_sections = {"", kind, *filled_sections}
    for name in used_sections & kinds.keys():
        used_sections |= kinds[name].sections.keys()  # A kind may have more sections, such as `only_if`.

    values_by_path = {}
    for path, cell in cells.items():
        field = fields[path]
        if section_of(path) not in used_sections:
            continue
        if isinstance(field, SecretField) and not cell.strip():
            continue
        try:
            values_by_path[path] = _read_cell(field, cell, spelling)
        except ValidationError as error:
            raise ValidationError({path: error}) from None
    entry: Entry = {kind: {}} if kind else {}
    return entry | nest(values_by_path)


def _read_cell(field: AnyField, cell: str, spelling: DateReader) -> object:
    # Spaces can matter in free text, such as arguments and passwords.
    if isinstance(field, models.TextField):
        return str(cell)
    text = cell.strip()
    if isinstance(field, models.IntegerField):
        # An export may write 4 as 4.0. A word such as "high" is left for the field to read.
        with suppress(ValidationError):
            return f"{parse_number(cell):.15g}"
    if text and isinstance(field, DateTimeField):
        return spelling.to_iso(text)
    if text.startswith('["') and isinstance(field, ListField | models.ManyToManyField):
        return documents.parse(text)
    return text
