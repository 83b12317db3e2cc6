"""Reads the cells of an XLSX file as text."""

import io
import zipfile
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from itertools import chain
from typing import Any

from django.core.exceptions import ValidationError

from orchestrator.times import notation

MAX_UNPACKED_BYTES = 300 * 2**20


def read_rows(content: bytes) -> Iterator[list[str]]:
    """Yields the rows of the one visible sheet that has values."""
    import openpyxl  # It is slow to import, and most processes never need it.

    try:
        _check_unpacked_size(content)
        workbook = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        sheets = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible" and _has_values(sheet)]
        if len(sheets) > 1:
            titles = ", ".join(sheet.title for sheet in sheets)
            raise ValidationError(f"The file has several sheets ({titles}). Keep only one.")
        if not sheets:
            return
        for cells in sheets[0].iter_rows():
            yield [_format_value(cell.value, cell.number_format) for cell in cells]
    except ValidationError:
        raise
    except Exception as error:  # For a damaged file, openpyxl can raise almost any exception.
        raise ValidationError("This is not an XLSX file that can be read.") from error


def _check_unpacked_size(content: bytes) -> None:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        size = sum(member.file_size for member in archive.infolist())
    if size > MAX_UNPACKED_BYTES:
        raise ValidationError(f"The file unpacks to more than {MAX_UNPACKED_BYTES // 2**20} MB.")


def _has_values(sheet: Any) -> bool:
    # Some programs write a wrong size into the file, and openpyxl would then skip rows.
    sheet.reset_dimensions()
    values = chain.from_iterable(sheet.iter_rows(values_only=True))
    return any(value is not None for value in values)


def _format_value(value: object, number_format: str) -> str:
    match value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case int() | float() if value == int(value):
            # Excel shows leading zeros through a format such as 00000.
            width = len(number_format) if set(number_format) == {"0"} else 0
            return str(int(value)).zfill(width)
        case float():
            # Excel keeps 15 significant digits. Any further digits are rounding errors.
            return f"{value:.15g}"
        case datetime() if value.time() == time.min and "h" not in number_format.lower():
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
