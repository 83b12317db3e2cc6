"""Reads days from an iCalendar file or a spreadsheet, and adds them to a calendar."""

import re
from collections.abc import Iterator
from datetime import date

from django.core.exceptions import ValidationError

from orchestrator.access.caller import Caller
from orchestrator.editing import saving
from orchestrator.tables.dates import DateReader
from orchestrator.tables.reading import column_key, read_lines
from orchestrator.text.words import pluralize
from orchestrator.times.notation import parse_date
from triggers.calendars.ical_days import read_ical_days
from triggers.calendars.models import Calendar

MAX_DAYS = 10_000
DATE_HEADINGS = {"date", "day", "days_off", "day_off", "working_days", "dato", "datum", "fecha", "data"}
DATE_PATTERN = re.compile(
    r"\d{1,4}([./-]\s?)\w{1,9}\1\d{1,4}"  # 2027-12-24, 24.12.2027 or 24-Dec-2027
    r"|\d{1,2}\W+\w+\W+\d{4}"  # 24 December 2027
    r"|\w+\W+\d{1,2}\W+\d{4}"  # December 24, 2027
    r"|^\d{8}$"  # 20271224
)

Row = tuple[int, list[str]]  # The row's number in the file, and its cells.


def import_days(
    calendar: Calendar, caller: Caller, file_name: str, content: bytes, *, field: str = "days_off", encoding: str = ""
) -> str:
    """Adds the file's days to `field`, which is `days_off` or `working_days`. Returns a summary for the user."""
    days = _read_days(file_name, content, encoding)
    edit = saving.Edit(calendar, caller)
    old_days = set(getattr(calendar, field))
    new_days = days - old_days
    if new_days:
        setattr(calendar, field, sorted(old_days | new_days))
    edit.save()
    return f"{pluralize(len(days), 'day')} from {min(days)} to {max(days)} read, {len(new_days):,} of them new."


def _read_days(file_name: str, content: bytes, encoding: str) -> set[str]:
    is_ical = file_name.lower().endswith((".ics", ".ical"))
    read = read_ical_days if is_ical else _read_table
    days: set[str] = set()
    for day in read(content, encoding):
        days.add(day.isoformat())
        if len(days) > MAX_DAYS:
            raise ValidationError(f"The file has more than {MAX_DAYS:,} days.")
    if not days:
        raise ValidationError("The file has no dates.")
    return days


def _read_table(content: bytes, encoding: str) -> Iterator[date]:
    rows = read_lines(content, encoding)
    # A list of dates needs no header, so the column may have to be found by its content.
    location = _find_dates_by_heading(rows) or _find_dates_by_content(rows)
    if location is None:
        return
    column, data_rows = location
    texts_by_row = {number: cells[column] if column < len(cells) else "" for number, cells in data_rows}
    # The whole column decides whether 05/06/2027 is in May or in June.
    spelling = DateReader(texts_by_row.values())
    for number, text in texts_by_row.items():
        try:
            yield parse_date(spelling.to_iso(text))
        except ValidationError as error:
            raise ValidationError(f"row {number}: {error.messages[0]}") from None


def _find_dates_by_heading(rows: list[Row]) -> tuple[int, list[Row]] | None:
    """Returns the first column with a heading such as "date", and the rows below that heading."""
    for position, (_, header) in enumerate(rows):
        for column, heading in enumerate(header):
            if column_key(heading) in DATE_HEADINGS:
                # A printed report may repeat its header on each page.
                return column, [(number, cells) for number, cells in rows[position + 1 :] if cells != header]
    return None


def _find_dates_by_content(rows: list[Row]) -> tuple[int, list[Row]] | None:
    """Returns the column that has dates, and the rows from the first date on.

    A title such as "Closing days as of 1 June 2027" also contains a date. It is told apart from the data
    by being narrower than the table, and by having other text in the same cell.
    """
    date_columns_by_position = {}
    for position, (_, cells) in enumerate(rows):
        columns = [column for column, cell in enumerate(cells) if DATE_PATTERN.search(cell.strip())]
        if columns:
            date_columns_by_position[position] = columns
    if not date_columns_by_position:
        return None

    widths = [len(cells) for _, cells in rows]
    table_width = max(widths)
    full_rows = [position for position in date_columns_by_position if widths[position] == table_width]
    first_position = min(full_rows or date_columns_by_position)
    date_columns = date_columns_by_position[first_position]
    if len(date_columns) > 1:
        raise ValidationError("Several columns contain dates. Put the heading 'date' above the one to import.")

    # An earlier, narrower row is data too if its cell has nothing but a date.
    for position, columns in date_columns_by_position.items():
        _, cells = rows[position]
        if position < first_position and DATE_PATTERN.fullmatch(cells[columns[0]].strip()):
            first_position = position
    return date_columns[0], rows[first_position:]
