"""The one reader of spreadsheets: CSV as Excel saves it in any country, and XLSX."""

import csv
import io
import re
import zipfile
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from itertools import islice, zip_longest
from typing import Any

from django.core.exceptions import ValidationError

from orchestrator.tables.writing import unguard
from orchestrator.text.strings import check_storable, decode
from orchestrator.times import notation

MAX_BYTES = 20 * 2**20
MAX_UNPACKED_BYTES = 300 * 2**20
MAX_ROWS = 200_000
MAX_COLUMNS = 500
HEADER_WITHIN = 30
DELIMITERS = ",;\t|"
TOTAL_LABELS = {"total", "totals", "grand_total", "sum", "summa", "summe", "gesamt", "i_alt", "totaal", "totale"}
_FENCE = re.compile(r"`{3,}\s*\w*")  # around a table that was copied out of Markdown

ReadyItems = tuple[int, list[str]]

csv.field_size_limit(MAX_BYTES)


@dataclass
class Table:
    columns: list[str]
    rows: list[tuple[int, dict[str, str]]]  # each with its number, as the spreadsheet shows it


def column_key(heading: str) -> str:
    return "_".join(heading.lower().replace("-", " ").split())


def read_table(content: bytes, known: Collection[str], encoding: str = "") -> Table:
    """A heading that is one of `known`, whatever its case, comes back as it is spelled there."""
    lines = read_lines(content, encoding)
    if not lines:
        raise ValidationError("The file is empty.")
    spelled = {column_key(name): name for name in known}
    start = _header_position(lines, spelled)
    number, headings = lines[start]
    columns = [spelled.get(column_key(cell), cell.strip()) for cell in headings]
    if twice := [column for column in columns if column and columns.count(column) > 1]:
        raise ValidationError(f"row {number}: the column {twice[0]} is there twice.")
    rows = []
    for number, cells in lines[start + 1 :]:
        pairs = list(zip_longest(columns, cells, fillvalue=""))
        if any(cell.strip() for column, cell in pairs if not column):
            raise ValidationError(f"row {number}: a value stands in a column that has no heading.")
        if cells != headings:
            rows.append((number, {column: cell for column, cell in pairs if column}))
    if len(rows) > 1 and _is_total(rows[-1][1].values()):
        raise ValidationError(f"row {rows[-1][0]}: this looks like a total. Delete it, or if it is data, move it up.")
    return Table([column for column in columns if column], rows)


def _is_total(cells: Iterable[str]) -> bool:
    """A label and then only figures. Taken as data, it would be booked like any invoice."""
    label, *figures = [cell.strip() for cell in cells if cell.strip()] or [""]
    return column_key(label.rstrip(":")) in TOTAL_LABELS and not any(cell[0].isalpha() for cell in figures)


def _header_position(lines: list[ReadyItems], known: Collection[str]) -> int:
    """Titles stand above the header, and are narrower than the table."""
    top = [[cell for cell in cells if cell.strip()] for _, cells in lines[:HEADER_WITHIN]]
    names = [sum(column_key(cell) in known for cell in cells) for cells in top]
    widest = max(map(len, top))
    wide = next(position for position, cells in enumerate(top) if len(cells) > widest / 2)
    # One known word proves little: it may be a title, or a value further down.
    is_sure = max(names) > 1 or (widest == 1 and any(names))
    return names.index(max(names)) if is_sure else wide


def is_xlsx(content: bytes) -> bool:
    return content.startswith(b"PK\x03\x04")


def read_lines(content: bytes, encoding: str = "") -> list[ReadyItems]:
    """The rows that are not empty."""
    if len(content) > MAX_BYTES:
        raise ValidationError(f"The file is larger than {MAX_BYTES // 2**20} MB.")
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise ValidationError("This is an old .xls file, or has a password. Save it as XLSX or CSV.")
    rows = _xlsx_rows(content) if is_xlsx(content) else _csv_rows(decode(content, encoding))
    lines = []
    for number, cells in enumerate(rows, start=1):
        while cells and not cells[-1].strip():
            cells.pop()
        if len(cells) > MAX_COLUMNS:
            raise ValidationError(f"row {number}: it has more than {MAX_COLUMNS} columns.")
        if cells and not (len(cells) == 1 and _FENCE.fullmatch(cells[0].strip())):
            lines.append((number, cells))
        if len(lines) > MAX_ROWS:
            raise ValidationError(f"The file has more than {MAX_ROWS:,} rows.")
    return lines


def _csv_rows(text: str) -> Iterator[list[str]]:
    check_storable(text)
    if text[:4].lower() == "sep=" and text[4:5] in DELIMITERS:
        delimiter, text = text[4], text[5:]
    else:
        delimiter = max(DELIMITERS, key=lambda candidate: _fit(text[:200_000], candidate))
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            yield [unguard(cell) for cell in cells]
    except csv.Error:
        raise ValidationError(f"line {reader.line_num}: a quotation mark is out of place or never closed.") from None


def _fit(sample: str, delimiter: str) -> tuple[int, int]:
    """How many of the first rows agree on a width, and that width. The right delimiter splits the header too."""
    rows = islice(csv.reader(io.StringIO(sample, newline=""), delimiter=delimiter), HEADER_WITHIN)
    widths = [len(cells) for cells in rows if len(cells) > 1 and any(cells)]
    return max(((widths.count(width), width) for width in widths), default=(0, 0))


def _xlsx_rows(content: bytes) -> Iterator[list[str]]:
    import openpyxl  # Slow to import, and most processes never need it.

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise ValidationError(f"The file unpacks to more than {MAX_UNPACKED_BYTES // 2**20} MB.")
        workbook = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        sheets = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible" and _has_values(sheet)]
        if len(sheets) > 1:
            raise ValidationError(f"It has several sheets ({', '.join(s.title for s in sheets)}). Keep only one.")
        for sheet in sheets:
            yield from ([_cell_text(cell) for cell in cells] for cells in sheet.iter_rows())
    except ValidationError:
        raise
    except Exception as error:  # A damaged file makes the library raise almost anything.
        raise ValidationError("This is not an XLSX file that can be read.") from error


def _has_values(sheet: Any) -> bool:
    sheet.reset_dimensions()  # Some writers state a wrong size, which would cut the table short.
    rows: Iterable[tuple[Any, ...]] = sheet.iter_rows(values_only=True)
    return any(value is not None for values in rows for value in values)


def _cell_text(cell: Any) -> str:
    match value := cell.value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case int() | float() if value == int(value):
            zeros = cell.number_format if set(cell.number_format) == {"0"} else ""
            return str(int(value)).zfill(len(zeros))
        case float():
            return f"{value:.15g}"
        case datetime() if value.time() == time.min and "h" not in cell.number_format.lower():
            return value.date().isoformat()
        case datetime():
            return value.isoformat(" ", "seconds")
        case time():
            return notation.format_time_of_day(value)
        case timedelta():
            return notation.format_duration(value)
        case date():
            return value.isoformat()
    return str(value)
