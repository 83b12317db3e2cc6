"""Items from and to a spreadsheet: one row an item, and each column that is not a field a key of its data."""

import json
import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from functools import partial
from typing import Any

from django.core.exceptions import ValidationError

from orchestrator.tables.dates import DateSpelling
from orchestrator.tables.reading import is_xlsx, read_table
from orchestrator.text.words import parse_switch
from queues import adding
from queues.models import Item, Queue

MOMENTS = ("not_before", "deadline")
SHOWN = ("id", "status", *adding.FIELDS, "created_at", "finished_at", "error", "output")
MAX_DIGITS_SHOWN = 11  # Unasked, Excel saves a longer number in a CSV file as 1.23457E+11.


def upload(queue: Queue, content: bytes, by: str, encoding: str = "") -> adding.Added:
    properties = (queue.schema or {}).get("properties", {})
    table = read_table(content, [*adding.FIELDS, *properties], encoding)
    if not table.rows:
        raise ValidationError("The file has a header, but no rows.")
    spelling = DateSpelling(cells.get(name, "") for _, cells in table.rows for name in MOMENTS)
    entry = partial(_entry, properties=properties, spelling=spelling, exact=is_xlsx(content))
    items = adding.ItemReader(queue).read_all(
        [(f"row {number}", partial(entry, cells)) for number, cells in table.rows]
    )
    return adding.add(queue, items, by)


def _entry(cells: dict[str, str], properties: dict[str, Any], spelling: DateSpelling, exact: bool) -> dict[str, Any]:
    entry: dict[str, Any] = {"data": {}}
    for column, cell in cells.items():
        text = cell.strip()
        try:
            if column in adding.FIELDS:
                entry[column] = spelling.to_iso(text) if text and column in MOMENTS else text
            elif text or column not in properties:  # so that the schema can say what is required
                entry["data"][column] = _typed(text, properties.get(column), exact)
        except ValidationError as error:
            raise ValidationError({column: error}) from None
    return entry


def _typed(text: str, schema: Any, exact: bool) -> Any:
    """Text stays text, as 00123 must, unless the queue's schema asks for a number or a switch."""
    wanted = schema.get("type", "string") if isinstance(schema, dict) else "string"
    types = {wanted} if isinstance(wanted, str) else set(wanted)
    if "string" in types:
        return text
    if types & {"number", "integer"}:
        return _number(text, exact)
    return parse_switch(text) if "boolean" in types else text


def _number(text: str, exact: bool) -> int | float:
    plain = re.sub(r"[\s'\u2019]", "", text).replace("\u2212", "-")
    if parts := re.fullmatch(r"([-+]?\d(?:[.,]\d{1,30})?)[eE]([-+]?\d{1,2})", plain):
        return _scientific(text, Decimal(f"{parts[1].replace(',', '.')}e{parts[2]}"), exact)
    if not exact and re.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", plain):
        raise ValidationError(f"{text!r} is ambiguous. Write it without a thousands mark, or with 2 or 4 decimals.")
    for thousands, decimal in ((",", "."), (".", ",")):
        grouped = rf"[1-9]\d{{0,2}}(?:\{thousands}\d{{3}})+"
        if re.fullmatch(rf"[-+]?(?:{grouped}|\d{{1,30}})(?:\{decimal}\d+)?", plain):
            number = plain.replace(thousands, "").replace(decimal, ".")
            return float(number) if "." in number else int(number)
    raise ValidationError(f"{text!r} is not a number.")


def _scientific(text: str, number: Decimal, exact: bool) -> int | float:
    if not exact and number.adjusted() + 1 > max(len(number.as_tuple().digits), MAX_DIGITS_SHOWN):
        raise ValidationError(f"{text!r} has lost its last digits. Format the column as a number, and save it again.")
    return int(number) if number == int(number) else float(number)


def rows_of(items: Iterable[Item]) -> Iterator[list[str]]:
    flat = [
        {name: getattr(item, name) for name in SHOWN}
        | {"tags": ", ".join(item.tags)}
        | {f"data.{key}" if key in SHOWN else key: value for key, value in _columns_of(item.data).items()}
        for item in items
    ]
    yield (columns := list(dict.fromkeys([*SHOWN, *(column for row in flat for column in row)])))
    yield from ([_cell(row.get(column)) for column in columns] for row in flat)


def _columns_of(data: Any) -> dict[str, Any]:
    return data if isinstance(data, dict) else {"data": data}


def _cell(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return value.isoformat(" ", "seconds") if hasattr(value, "isoformat") else json.dumps(value, ensure_ascii=False)
