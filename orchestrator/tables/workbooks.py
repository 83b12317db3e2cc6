"""Reads one sheet of an XLSX, XLS or ODS file as text. calamine gives the values, and the layout gives the rest."""

import io
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache
from zipfile import ZipFile

from django.core.exceptions import ValidationError
from python_calamine import CalamineWorkbook, CellError, SheetVisibleEnum

from orchestrator.tables import ods, xls, xlsx
from orchestrator.tables.cells import Cell, Row, check_area, error_cell, stored_number
from orchestrator.tables.layout import Layout
from orchestrator.tables.number_formats import show_whole_number, shows_time
from orchestrator.text.strings import check_storable, make_storable
from orchestrator.times import notation

MAX_UNPACKED_BYTES = 300 * 2**20
MAX_DIGITS = 15  # Excel keeps no more. Any further digits are rounding errors.

_NOTES_SHEET = re.compile(r"notes?|read ?me|info|instructions|about|help|hinweise|notizen|noter", re.IGNORECASE)
_LAST_SECOND = datetime(9999, 12, 31, 23, 59, 59)
_ENCRYPTED_PART = "EncryptedPackage".encode("utf-16-le")


def read_rows(content: bytes, sheet: str) -> list[Row]:
    with _explaining_damage():
        layouts = _read_layouts(content)
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as workbook:
            visible = {entry.name for entry in workbook.sheets_metadata if entry.visible == SheetVisibleEnum.Visible}
            layout = _choose_sheet(layouts, visible, sheet)
            if layout.error:
                raise layout.error
            rows = _read_values(workbook, layout)
    for (row, column), problem in layout.problems.items():
        _set_cell(rows.setdefault(row, Row(row + 1, [])), column, Cell("=", problem=problem))
    _fill_merged_cells(rows, layout)
    for row in layout.hidden_rows & rows.keys():
        rows[row].is_hidden = True
    return [rows[row] for row in sorted(rows)]


@contextmanager
def _explaining_damage() -> Iterator[None]:
    try:
        yield
    except ValidationError:
        raise
    except Exception as error:  # For a damaged file, the libraries can raise almost any exception.
        raise ValidationError(
            "The file is damaged, has a password, or is not an XLSX, XLS or ODS workbook. Save it as XLSX or CSV."
        ) from error


def _read_layouts(content: bytes) -> list[Layout]:
    if not content.startswith(b"PK"):
        if _ENCRYPTED_PART in content:
            raise ValidationError("The workbook has a password. Save it without one.")
        return xls.read_layouts(content)
    with ZipFile(io.BytesIO(content)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise ValidationError(f"The file unpacks to more than {MAX_UNPACKED_BYTES // 2**20} MB.")
        layouts = ods.read_layouts(archive) if "content.xml" in archive.namelist() else xlsx.read_layouts(archive)
    if not layouts:
        raise ValueError("The archive has no sheets that can be read.")
    return layouts


def _choose_sheet(layouts: list[Layout], visible_names: set[str], wanted: str) -> Layout:
    visible = [layout for layout in layouts if layout.name in visible_names]
    if wanted:
        by_name = {str(number): layout for number, layout in enumerate(visible, start=1)}
        by_name |= {layout.name.strip().casefold(): layout for layout in layouts}
        if wanted.strip().casefold() not in by_name:
            raise ValidationError(f"There is no sheet named {wanted!r}. The file has: {_names(layouts)}.")
        return by_name[wanted.strip().casefold()]

    filled = [layout for layout in visible if layout.height or layout.error]
    tables = [layout for layout in filled if layout.width > 1 or not _NOTES_SHEET.fullmatch(layout.name)] or filled
    if len(tables) > 1:
        raise ValidationError(f"The file has several sheets ({_names(tables)}). Choose the sheet (--sheet).")
    if tables:
        return tables[0]
    hidden = [layout for layout in layouts if layout.height]
    if hidden:
        raise ValidationError(f"Only hidden sheets have values ({_names(hidden)}). Choose the sheet (--sheet).")
    raise ValidationError("The file is empty.")


def _names(layouts: list[Layout]) -> str:
    return ", ".join(layout.name for layout in layouts)


def _read_values(workbook: CalamineWorkbook, layout: Layout) -> dict[int, Row]:
    sheet = workbook.get_sheet_by_name(layout.name, load_merged_cells=False)
    if sheet.start is None:
        return {}
    # The rows start at the top of the sheet, but at the first column that has a value.
    first_column = sheet.start[1]
    formats = [layout.formats.get(column, {}) for column in range(first_column, first_column + sheet.width)]
    rows = {}
    all_values: Iterator[Sequence[object]] = sheet.iter_rows(preserve_errors=True)
    for row, values in enumerate(all_values):
        cells = [_show(value, by_row.get(row, "")) for value, by_row in zip(values, formats, strict=True)]
        if any(cells):
            rows[row] = Row(row + 1, [""] * first_column + cells)
    return rows


def _show(value: object, number_format: str) -> str:
    match value:
        case str():
            return _show_text(value)
        case bool():
            return str(value).lower()
        case int() | float():
            return _show_number(value, number_format)
        case datetime():
            # Databases use the last moment of the year 9999 for "never", and it cannot be rounded up.
            return (min(value, _LAST_SECOND) + timedelta(milliseconds=500)).isoformat(" ", "seconds")
        case date():
            return f"{value} 00:00:00" if shows_time(number_format) else value.isoformat()
        case time():
            return notation.format_time_of_day(value)
        case timedelta():
            return notation.format_duration(value)
        case CellError():
            return error_cell(value.value)
    raise TypeError(f"calamine has returned an unknown type of value: {type(value).__name__}")


def _show_text(text: str) -> str:
    """An escape such as _x0000_ can stand for a character that the database cannot store."""
    try:
        check_storable(text)
    except ValidationError as error:
        return Cell(make_storable(text), problem=error.messages[0])
    return text


@lru_cache(maxsize=10_000)
def _show_number(value: float, number_format: str) -> Cell:
    rounded = f"{value:.{MAX_DIGITS}g}"
    number = float(rounded)
    if abs(number) >= 10**MAX_DIGITS:
        problem = (
            f"a number with over {MAX_DIGITS} digits has lost its last ones. Format it as text, and type it again."
        )
        return Cell(rounded, problem=problem)
    if math.isnan(number):
        return error_cell("NaN")
    if number.is_integer():
        return Cell(show_whole_number(int(number), number_format), number=number)
    return Cell(f"{Decimal(rounded):f}", number=number)


def _fill_merged_cells(rows: dict[int, Row], layout: Layout) -> None:
    """A value that is merged down belongs to each of those rows, unless the row has nothing of its own."""
    covered_rows = 0
    for (first_row, first_column), (last_row, last_column) in layout.merged:
        if first_row not in rows:
            continue
        value = rows[first_row].cell(first_column)
        problem = value.problem if isinstance(value, Cell) else ""
        width = last_column - first_column + 1
        merged_rows = range(first_row, min(last_row + 1, layout.height))
        # Ranges overlap only in a damaged file, and could then take hours.
        covered_rows += len(merged_rows)
        check_area(covered_rows, 1)
        for row in merged_rows:
            if value and row in rows:
                is_below = row > first_row
                cell = Cell(value, number=stored_number(value), problem=problem, is_merged_down=is_below, width=width)
                _set_cell(rows[row], first_column, cell)


def _set_cell(row: Row, column: int, cell: str) -> None:
    row.cells += [""] * (column + 1 - len(row.cells))
    row.cells[column] = cell
