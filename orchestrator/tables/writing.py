"""Spreadsheets in which users' text stays text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

# Excel runs a CSV cell that starts like a formula. An apostrophe in front prevents that.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def guard(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def unguard(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def write_csv(rows: Iterable[Sequence[str]]) -> bytes:
    text = io.StringIO()
    plain, quoted = csv.writer(text), csv.writer(text, quoting=csv.QUOTE_ALL)
    for row in rows:
        # The reader drops spaces after a comma, as people type them, unless they are quoted.
        (quoted if any(cell.startswith(" ") for cell in row) else plain).writerow(map(guard, row))
    return text.getvalue().encode()


def write_xlsx(rows: Iterable[Sequence[str]], title: str) -> bytes:
    from openpyxl import Workbook  # Slow to import, and most processes never need it.
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet(title)
    sheet.freeze_panes = "B2"
    for row in rows:
        cells = [WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", text)) for text in row]
        for cell in cells:
            cell.data_type, cell.number_format = "s", "@"
        sheet.append([cell if cell.value else None for cell in cells])
    content = io.BytesIO()
    workbook.save(content)
    return content.getvalue()


def write_table(rows: Iterable[Sequence[str]], chosen_format: str, title: str) -> bytes:
    return write_xlsx(rows, title) if chosen_format == "xlsx" else write_csv(rows)
