"""Reads queue items from a spreadsheet, and writes them to one.

Each row is an item. A column that is not one of the item's fields is a key of its data.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

from django.core.exceptions import ValidationError

from orchestrator.tables.dates import DateReader
from orchestrator.tables.reading import is_xlsx, read_table
from orchestrator.text.progress import NO_PROGRESS, Progress
from orchestrator.text.words import parse_boolean
from queues import adding
from queues.models import Item, Queue

EXPORTED_FIELDS = ("id", "status", *adding.FIELDS, "created_at", "finished_at", "error", "output")
MAX_PLAIN_DIGITS = 11  # By default, Excel saves a longer number in a CSV file as 1.23457E+11.


def upload(
    queue: Queue, content: bytes, by: str, encoding: str = "", progress: Progress = NO_PROGRESS
) -> adding.AddResult:
    properties = (queue.schema or {}).get("properties", {})
    progress.start_step("Reading the file")
    table = read_table(content, [*adding.FIELDS, *properties], encoding)
    if not table.rows:
        raise ValidationError("The file has a header, but no rows.")
    date_texts = []
    for _, cells in table.rows:
        date_texts += [cells.get(name, "") for name in adding.DATETIME_FIELDS]
    converter = _RowConverter(properties, DateReader(date_texts), from_xlsx=is_xlsx(content))
    labeled_rows = [(f"row {number}", cells) for number, cells in table.rows]
    items = adding.ItemReader(queue).read_all(labeled_rows, converter.to_entry, progress)
    return adding.add(queue, items, by, progress=progress)


@dataclass
class _RowConverter:
    properties: Mapping[str, object]  # The schema of each key of the data, from the queue's JSON schema.
    date_spelling: DateReader
    from_xlsx: bool  # An XLSX file stores real numbers. A CSV file has them as Excel displayed them.

    def to_entry(self, cells: dict[str, str]) -> dict[str, object]:
        data: dict[str, object] = {}
        entry: dict[str, object] = {"data": data}
        for column, cell in cells.items():
            text = cell.strip()
            try:
                if column in adding.DATETIME_FIELDS and text:
                    entry[column] = self.date_spelling.to_iso(text)
                elif column in adding.FIELDS:
                    entry[column] = text
                elif not text and column in self.properties:
                    continue  # Leave the key out, so that the schema can report it if it is required.
                else:
                    data[column] = self._convert_cell(column, text)
            except ValidationError as error:
                raise ValidationError({column: error}) from None
        return entry

    def _convert_cell(self, column: str, text: str) -> str | int | float | bool:
        """A cell stays text, so that 00123 keeps its zeros, unless the schema asks for a number or a boolean."""
        schema = self.properties.get(column)
        declared = schema.get("type", "string") if isinstance(schema, dict) else "string"
        types = {declared} if isinstance(declared, str) else set(declared)
        if "string" in types:
            return text
        if types & {"number", "integer"}:
            return _parse_number(text, self.from_xlsx)
        if "boolean" in types:
            return parse_boolean(text)
        return text


def _parse_number(text: str, from_xlsx: bool) -> int | float:
    """Accepts a point or a comma as the decimal mark, and the usual thousands separators."""
    # Remove the spaces and apostrophes that separate thousands, and replace the typographic minus sign.
    compact = re.sub(r"[\s'\u2019]", "", text).replace("\u2212", "-")

    scientific = re.fullmatch(r"([-+]?\d(?:[.,]\d{1,30})?)[eE]([-+]?\d{1,2})", compact)
    if scientific:
        mantissa, exponent = scientific.groups()
        number = Decimal(f"{mantissa.replace(',', '.')}e{exponent}")
        if not from_xlsx and _has_lost_digits(number):
            raise ValidationError(
                f"{text!r} has lost its last digits. Format the column as a number, and save the file again."
            )
        return int(number) if number == int(number) else float(number)

    # 1.250 is more than a thousand in Denmark, and a little more than one in England.
    if not from_xlsx and re.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", compact):
        raise ValidationError(f"{text!r} is ambiguous. Write it without a thousands mark, or with 2 or 4 decimals.")
    for thousands_mark, decimal_mark in ((",", "."), (".", ",")):
        grouped_digits = rf"[1-9]\d{{0,2}}(?:\{thousands_mark}\d{{3}})+"
        if re.fullmatch(rf"[-+]?(?:{grouped_digits}|\d{{1,30}})(?:\{decimal_mark}\d+)?", compact):
            normalized = compact.replace(thousands_mark, "").replace(decimal_mark, ".")
            return float(normalized) if "." in normalized else int(normalized)
    raise ValidationError(f"{text!r} is not a number.")


def _has_lost_digits(number: Decimal) -> bool:
    digits_before_point = number.adjusted() + 1
    written_digits = len(number.as_tuple().digits)
    return digits_before_point > max(written_digits, MAX_PLAIN_DIGITS)


def export_rows(items: Iterable[Item]) -> Iterator[list[str]]:
    """Yields the header, and then a row for each item."""
    rows = [_flatten(item) for item in items]
    columns = dict.fromkeys(EXPORTED_FIELDS)  # A dict is used as a set that keeps its order.
    for row in rows:
        columns.update(dict.fromkeys(row))
    yield list(columns)
    for row in rows:
        yield [_format_cell(row.get(column)) for column in columns]


def _flatten(item: Item) -> dict[str, object]:
    row: dict[str, object] = {
        "id": item.pk,
        "status": item.status,
        "reference": item.reference,
        "tags": ", ".join(item.tags),
        "priority": item.priority,
        "not_before": item.not_before,
        "deadline": item.deadline,
        "created_at": item.created_at,
        "finished_at": item.finished_at,
        "error": item.error,
        "output": item.output,
    }
    data = item.data if isinstance(item.data, dict) else {"data": item.data}
    for key, value in data.items():
        column = f"data.{key}" if key in EXPORTED_FIELDS else key
        row[column] = value
    return row


def _format_cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, str):
        return value
    if isinstance(value, datetime):
        return value.isoformat(" ", "seconds")
    return json.dumps(value, ensure_ascii=False)
