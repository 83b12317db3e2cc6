"""Writes CSV and XLSX so that a spreadsheet program never runs a user's text as a formula."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

# Excel runs a CSV cell that starts like a formula, unless it has an apostrophe in front. Text that
# already has such apostrophes gets one more, so that reading it back gives the same text.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def escape_formula(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def unescape_formula(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def write_table(rows: Iterable[Sequence[str]], file_format: str, title: str) -> bytes:
    if file_format == "xlsx":
        return _write_xlsx(rows, title)
    return _write_csv(rows)


def _write_csv(rows: Iterable[Sequence[str]]) -> bytes:
    output = io.StringIO()
    plain_writer = csv.writer(output)
    quoting_writer = csv.writer(output, quoting=csv.QUOTE_ALL)
    for row in rows:
        # Our reader drops unquoted spaces after a comma, because people type them.
        has_leading_space = any(cell.startswith(" ") for cell in row)
        writer = quoting_writer if has_leading_space else plain_writer
        writer.writerow([escape_formula(cell) for cell in row])
    return output.getvalue().encode()


def _write_xlsx(rows: Iterable[Sequence[str]], title: str) -> bytes:
    # openpyxl is slow to import, and most processes never need it.
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet(title)
    sheet.freeze_panes = "B2"
    for row in rows:
        cells = [WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", text)) for text in row]
        for cell in cells:
            # Store the cell as text, and keep it text when somebody edits it in Excel.
            cell.data_type = "s"
            cell.number_format = "@"
        sheet.append([cell if cell.value else None for cell in cells])
    output = io.BytesIO()
    workbook.save(output)
    return output.getvalue()
