"""Reads days from an iCalendar file or a spreadsheet, and adds them to a calendar."""

import re
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta

from django.core.exceptions import ValidationError
from django.utils import timezone

from orchestrator.access.caller import Caller
from orchestrator.editing import saving
from orchestrator.tables.dates import DateSpelling
from orchestrator.tables.reading import MAX_BYTES, column_key, read_lines
from orchestrator.text.strings import decode
from orchestrator.text.words import pluralize
from orchestrator.times.notation import parse_date
from triggers.calendars.models import Calendar

MAX_DAYS = 10_000
YEARS_AHEAD = 10  # for an event that repeats without end
DATE_HEADINGS = {"date", "day", "days_off", "day_off", "working_days", "dato", "datum", "fecha", "data"}
_LOOKS_LIKE_A_DATE = re.compile(
    r"\d{1,4}([./-]\s?)\w{1,9}\1\d{1,4}|\d{1,2}\W+\w+\W+\d{4}|\w+\W+\d{1,2}\W+\d{4}|^\d{8}$"
)


def import_days(
    calendar: Calendar, caller: Caller, file_name: str, content: bytes, *, field: str = "days_off", encoding: str = ""
) -> str:
    is_ical = file_name.lower().endswith((".ics", ".ical"))
    days: set[str] = set()
    for day in _ical_days(content, encoding) if is_ical else _table_days(content, encoding):
        days.add(day.isoformat())
        if len(days) > MAX_DAYS:
            raise ValidationError(f"The file has more than {MAX_DAYS:,} days.")
    if not days:
        raise ValidationError("The file has no dates.")
    edit, known = saving.Edit(calendar, caller), set(getattr(calendar, field))
    setattr(calendar, field, sorted(known | days) if days - known else getattr(calendar, field))
    edit.save()
    return f"{pluralize(len(days), 'day')} from {min(days)} to {max(days)} read, {len(days - known):,} of them new."


def _table_days(content: bytes, encoding: str) -> Iterator[date]:
    """The header may be missing, since a list of dates needs none."""
    lines = read_lines(content, encoding)
    dated = ([at for at, cell in enumerate(cells) if _LOOKS_LIKE_A_DATE.search(cell.strip())] for _, cells in lines)
    widest = max((len(cells) for _, cells in lines), default=0)
    headed = [i for i, (_, cells) in enumerate(lines) if any(column_key(cell) in DATE_HEADINGS for cell in cells)]
    if headed:
        columns = [at for at, cell in enumerate(lines[headed[0]][1]) if column_key(cell) in DATE_HEADINGS][:1]
        lines = [line for line in lines[headed[0] + 1 :] if line[1] != lines[headed[0]][1]]
    else:
        rows = [(i, found) for i, found in enumerate(dated) if found]
        first, columns = next(
            ((i, found) for i, found in rows if len(lines[i][1]) == widest), rows[0] if rows else (0, [])
        )
        lines = lines[min([first, *(i for i, found in rows if _is_bare_date(lines[i][1][found[0]]))]) :]
    if len(columns) > 1:
        raise ValidationError("Several columns hold dates. Give the one to import the heading date.")
    for column in columns:
        texts = [(number, cells[column] if column < len(cells) else "") for number, cells in lines]
        spelling = DateSpelling(text for _, text in texts)
        for number, text in texts:
            try:
                yield parse_date(spelling.to_iso(text))
            except ValidationError as error:
                raise ValidationError(f"row {number}: {error.messages[0]}") from None


def _is_bare_date(text: str) -> bool:
    return bool(_LOOKS_LIKE_A_DATE.fullmatch(text.strip()))


def _ical_days(content: bytes, encoding: str) -> Iterator[date]:
    import icalendar  # Slow to import, and most processes never need it.
    import recurring_ical_events

    if len(content) > MAX_BYTES:
        raise ValidationError(f"The file is larger than {MAX_BYTES // 2**20} MB.")
    horizon = timezone.now().year + YEARS_AHEAD
    try:
        feed = icalendar.Calendar.from_ical(decode(content, encoding))
        for count, event in enumerate(recurring_ical_events.of(feed).all()):
            start, end = event.decoded("DTSTART"), event.decoded("DTEND")
            if start.year > horizon:
                return
            if count > 10 * MAX_DAYS:
                raise ValidationError(f"The file has more than {10 * MAX_DAYS:,} events.")
            if event.get("STATUS") != "CANCELLED":
                yield from _days_of(start, end)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ValidationError(f"This is not an iCalendar file that can be read: {str(error)[:200]}") from None


def _days_of(start: date, end: date) -> Iterator[date]:
    """The end is not part of the event."""
    ends_in_the_day = isinstance(end, datetime) and end.time() != time.min
    first, last = (moment.date() if isinstance(moment, datetime) else moment for moment in (start, end))
    return (first + timedelta(days=n) for n in range(max(1, (last - first).days + ends_in_the_day)))
