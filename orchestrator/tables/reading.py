"""Reads a table from a workbook or a CSV file, as its author saw it. What is in doubt is refused."""

import csv
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from django.core.exceptions import ValidationError

from orchestrator.tables import delimited
from orchestrator.tables.cells import (
    MAX_COLUMNS,
    MAX_ROWS,
    Cell,
    Row,
    check_area,
    column_key,
    too_many_columns,
    too_many_rows,
)
from orchestrator.tables.headers import CHOOSE_HEADER, SAMPLE_ROWS, find_header
from orchestrator.tables.options import DELIMITERS, NO_OPTIONS, TableOptions
from orchestrator.tables.totals import refuse_totals
from orchestrator.text.strings import decode

MAX_BYTES = 20 * 2**20

# A table that was copied from Markdown or from a database's console has such lines.
_CODE_FENCE = re.compile(r"`{3,}\s*\w*")
_RULE = re.compile(r":?-{3,}[-+]*:?")
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

csv.field_size_limit(MAX_BYTES)


@dataclass
class Table:
    header: Row
    columns: dict[str, int]  # The position of each heading in a row's cells.
    rows: list[Row]

    def cells_of(self, row: Row) -> dict[str, str]:
        return {heading: row.cell(column) for heading, column in self.columns.items()}


def read_table(content: bytes, known: Collection[str], options: TableOptions = NO_OPTIONS) -> Table:
    """Reads a table that has a header. A heading that matches a `known` name gets that spelling."""
    return to_table(read_rows(content, known, options), known, options)


def read_rows(content: bytes, known: Collection[str], options: TableOptions = NO_OPTIONS) -> list[Row]:
    """Returns the rows that are not empty, without the empty cells at their end."""
    if len(content) > MAX_BYTES:
        raise ValidationError(f"The file is larger than {MAX_BYTES // 2**20} MB.")
    rows = []
    width = 0
    for row in _read_any_format(content, known, options):
        while row.cells and not row.cells[-1].strip():
            row.cells.pop()
        if len(row.cells) > MAX_COLUMNS:
            raise too_many_columns(row.number)
        if not row.cells or _is_decoration(row):
            continue
        # A list does not free the memory of the cells that were removed from it.
        row.cells = row.cells.copy()
        rows.append(row)
        if len(rows) > MAX_ROWS:
            raise too_many_rows()
        width = max(width, len(row.cells))
        check_area(len(rows), width)
    if not rows:
        raise ValidationError("The file is empty.")
    return rows


def _read_any_format(content: bytes, known: Collection[str], options: TableOptions) -> Iterable[Row]:
    if content.startswith(_WORKBOOK_SIGNATURES):
        from orchestrator.tables import workbooks  # Its libraries are slow to import, and few processes need them.

        return workbooks.read_rows(content, options.sheet)
    if content.startswith(b"%PDF-"):
        raise ValidationError("The file is a PDF. Export the table as XLSX or CSV.")
    if options.sheet:
        raise ValidationError(f"The file is not a workbook, so it has no sheet {options.sheet!r}.")
    return delimited.read_rows(decode(content, options.encoding), set(map(column_key, known)), options)


def _is_decoration(row: Row) -> bool:
    last_cell = row.cells[-1].strip()
    if _RULE.fullmatch(last_cell):
        return all(map(_RULE.fullmatch, row.filled_cells()))
    return len(row.cells) == 1 and _CODE_FENCE.fullmatch(last_cell) is not None


def to_table(all_rows: list[Row], known: Collection[str], options: TableOptions) -> Table:
    known_by_key = {column_key(name): name for name in known}
    header_index = find_header(all_rows, known_by_key, options.header_row)
    header = all_rows[header_index]
    columns = _read_headings(header, known_by_key)
    # A report may repeat its header on every page.
    rows = [row for row in all_rows[header_index + 1 :] if row.cells != header.cells]
    if len(header.cells) == 1 and not (options.delimiter or options.header_row):
        _refuse_unsplit_rows(header, rows)

    positions = set(columns.values())
    if 0 not in positions and _has_row_numbers(rows):
        positions.add(0)
    headings = sorted(header.cells)
    for row in rows:
        _check_row(row, positions)
        if row.cells[0] in header.cells and sorted(row.cells) == headings:
            raise ValidationError(f"row {row.number}: the headings are repeated in another order. Split the file here.")
    refuse_totals(rows)
    return Table(header, columns, rows)


def _read_headings(header: Row, known_by_key: dict[str, str]) -> dict[str, int]:
    columns: dict[str, int] = {}
    for column, cell in enumerate(header.cells):
        header.check_cell(column)
        heading = known_by_key.get(column_key(cell), cell.strip())
        if heading in columns:
            raise ValidationError(f"row {header.number}: the column {heading} is there twice.")
        if heading:
            columns[heading] = column
    return columns


def _refuse_unsplit_rows(header: Row, rows: list[Row]) -> None:
    """Excel puts each line in one cell if it opens a CSV file from a country with another delimiter."""
    heading = header.cells[0]
    for name, delimiter in DELIMITERS.items():
        if delimiter == "," and delimited.has_only_commas_of_text(heading):
            continue
        if delimiter in heading and all(delimiter in row.cells[0] for row in rows[:SAMPLE_ROWS]):
            raise ValidationError(
                f"row {header.number}: each row is one cell that has {name}s in it. Split it into columns. "
                f"If it is meant as one column: {CHOOSE_HEADER.lower()}."
            )


def _has_row_numbers(rows: list[Row]) -> bool:
    """pandas and R write a first column without a heading, which only counts the rows."""
    start = 0 if rows and rows[0].cells[0] == "0" else 1
    return all(row.cells[0] == str(number) for number, row in enumerate(rows, start))


def _check_row(row: Row, positions: set[int]) -> None:
    row.check_visible()
    for column, cell in enumerate(row.cells):
        if column not in positions and cell.strip():
            raise ValidationError(f"row {row.number}: there is a value in a column that has no heading.")
        if isinstance(cell, Cell):
            row.check_cell(column)
            if cell.width > 1 and any(column < other < column + cell.width for other in positions):
                raise ValidationError(f"{row.locate(column)}: it is merged across several columns. Unmerge it.")
