"""Reads a table from XLSX, or from CSV as Excel saves it in any country."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, zip_longest

from django.core.exceptions import ValidationError

from orchestrator.tables import xlsx
from orchestrator.tables.writing import unescape_formula
from orchestrator.text.strings import check_storable, decode

MAX_BYTES = 20 * 2**20
MAX_ROWS = 200_000
MAX_COLUMNS = 500
# The header and the delimiter are guessed from the start of the file.
SAMPLE_ROWS = 30
SAMPLE_CHARACTERS = 200_000
DELIMITERS = ",;\t|"
TOTAL_LABELS = {"total", "totals", "grand_total", "sum", "summa", "summe", "gesamt", "i_alt", "totaal", "totale"}

# A table that was copied from Markdown may have these lines around it.
_CODE_FENCE = re.compile(r"`{3,}\s*\w*")
_XLSX_SIGNATURE = b"PK\x03\x04"
_XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"

# A row's number, as the spreadsheet shows it, and its cells.
Line = tuple[int, list[str]]

csv.field_size_limit(MAX_BYTES)


@dataclass
class Table:
    columns: list[str]
    # Each row has its number, as the spreadsheet shows it, and its cells by column.
    rows: list[tuple[int, dict[str, str]]]


def column_key(heading: str) -> str:
    """Normalizes a heading, so that "Due date" and "due-date" both become "due_date"."""
    return "_".join(heading.lower().replace("-", " ").split())


def read_table(content: bytes, known: Collection[str], encoding: str = "") -> Table:
    """Reads a table that has a header. A heading that matches a `known` name gets that spelling."""
    lines = read_lines(content, encoding)
    if not lines:
        raise ValidationError("The file is empty.")
    known_by_key = {column_key(name): name for name in known}
    header_index = _find_header(lines, known_by_key)
    header_number, headings = lines[header_index]
    columns = [known_by_key.get(column_key(heading), heading.strip()) for heading in headings]
    for column in columns:
        if column and columns.count(column) > 1:
            raise ValidationError(f"row {header_number}: the column {column} is there twice.")

    rows = []
    for number, cells in lines[header_index + 1 :]:
        # A report may repeat its header on every page.
        if cells != headings:
            rows.append((number, _cells_by_column(number, cells, columns)))
    if len(rows) > 1:
        last_number, last_cells = rows[-1]
        if _is_total(last_cells.values()):
            raise ValidationError(
                f"row {last_number}: this looks like a total. Delete it, or if it is data, move it up."
            )
    return Table([column for column in columns if column], rows)


def _cells_by_column(number: int, cells: list[str], columns: list[str]) -> dict[str, str]:
    cells_by_column = {}
    for column, cell in zip_longest(columns, cells, fillvalue=""):
        if column:
            cells_by_column[column] = cell
        elif cell.strip():
            raise ValidationError(f"row {number}: there is a value in a column that has no heading.")
    return cells_by_column


def _is_total(cells: Iterable[str]) -> bool:
    """Detects a label such as "Total" followed by numbers, which a robot would book as an invoice."""
    filled = _filled_cells(cells)
    if not filled:
        return False
    label, *others = filled
    has_text = any(cell[0].isalpha() for cell in others)
    return column_key(label.rstrip(":")) in TOTAL_LABELS and not has_text


def _filled_cells(cells: Iterable[str]) -> list[str]:
    return [cell.strip() for cell in cells if cell.strip()]


def _find_header(lines: list[Line], known_keys: Collection[str]) -> int:
    """Returns the index of the header. There may be title rows above it."""
    sample = [_filled_cells(cells) for _, cells in lines[:SAMPLE_ROWS]]
    table_width = max(len(cells) for cells in sample)
    known_counts = []
    for cells in sample:
        known_counts.append(sum(column_key(cell) in known_keys for cell in cells))
    most_known = max(known_counts)
    # One known name could also be a title or a value, so it counts only in a table of one column.
    if most_known > 1 or (most_known == 1 and table_width == 1):
        return known_counts.index(most_known)
    # Titles are narrower than the table, so the first wide row is the header.
    return next(index for index, cells in enumerate(sample) if len(cells) > table_width / 2)


def is_xlsx(content: bytes) -> bool:
    return content.startswith(_XLSX_SIGNATURE)


def read_lines(content: bytes, encoding: str = "") -> list[Line]:
    """Returns the rows that are not empty, without the empty cells at their end."""
    if len(content) > MAX_BYTES:
        raise ValidationError(f"The file is larger than {MAX_BYTES // 2**20} MB.")
    if content.startswith(_XLS_SIGNATURE):
        raise ValidationError("This is an old .xls file, or has a password. Save it as XLSX or CSV.")
    rows = xlsx.read_rows(content) if is_xlsx(content) else _read_csv_rows(decode(content, encoding))
    lines = []
    for number, cells in enumerate(rows, start=1):
        while cells and not cells[-1].strip():
            cells.pop()
        if len(cells) > MAX_COLUMNS:
            raise ValidationError(f"row {number}: this row has more than {MAX_COLUMNS} columns.")
        is_code_fence = len(cells) == 1 and _CODE_FENCE.fullmatch(cells[0].strip()) is not None
        if cells and not is_code_fence:
            lines.append((number, cells))
        if len(lines) > MAX_ROWS:
            raise ValidationError(f"The file has more than {MAX_ROWS:,} rows.")
    return lines


def _read_csv_rows(text: str) -> Iterator[list[str]]:
    check_storable(text)
    # Excel lets a first line such as "sep=;" name the delimiter.
    if len(text) > 4 and text[:4].lower() == "sep=" and text[4] in DELIMITERS:
        delimiter = text[4]
        text = text[5:]
    else:
        sample = text[:SAMPLE_CHARACTERS]
        delimiter = max(DELIMITERS, key=lambda candidate: _score_delimiter(sample, candidate))
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            yield [unescape_formula(cell) for cell in cells]
    except csv.Error:
        raise ValidationError(f"line {reader.line_num}: a quotation mark is out of place or never closed.") from None


def _score_delimiter(sample: str, delimiter: str) -> tuple[int, int]:
    """Returns how many of the first rows have the most common width, and that width.

    The right delimiter scores highest, because it also splits the header. A decimal comma does not.
    """
    reader = csv.reader(io.StringIO(sample, newline=""), delimiter=delimiter)
    widths = [len(cells) for cells in islice(reader, SAMPLE_ROWS) if len(cells) > 1 and any(cells)]
    return max(((widths.count(width), width) for width in widths), default=(0, 0))
