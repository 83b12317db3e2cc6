"""Reads days from an iCalendar file or a spreadsheet, and adds them to a calendar."""

from collections.abc import Iterable, Iterator
from datetime import date, datetime, time, timedelta

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from orchestrator.access.caller import Caller
from orchestrator.editing import saving
from orchestrator.tables.options import NO_OPTIONS, TableOptions
from orchestrator.tables.reading import MAX_BYTES
from orchestrator.text.strings import decode
from orchestrator.text.words import pluralize
from triggers.calendars.models import Calendar
from triggers.calendars.table_days import TableDays

MAX_DAYS = 10_000
MAX_ICAL_EVENTS = 100_000
MAX_YEARS_AHEAD = 10  # An iCalendar event that repeats without end is followed this far.
MAX_LISTED_ROWS = 10


def import_days(
    calendar: Calendar,
    caller: Caller,
    file_name: str,
    content: bytes,
    *,
    field: str = "days_off",
    options: TableOptions = NO_OPTIONS,
    dry_run: bool = False,
) -> str:
    """Adds the file's days to `field`, which is `days_off` or `working_days`. Returns a summary for the user."""
    days, note = _read_days(file_name, content, options)
    with transaction.atomic():
        # Somebody may have changed the calendar while the file was read.
        calendar.refresh_from_db()
        edit = saving.Edit(calendar, caller)
        old_days = set(getattr(calendar, field))
        new_days = days - old_days
        if new_days:
            setattr(calendar, field, sorted(old_days | new_days))
        edit.save()
        transaction.set_rollback(dry_run)
    return f"{pluralize(len(days), 'day')} from {min(days)} to {max(days)} read, {len(new_days):,} of them new.{note}"


def _read_days(file_name: str, content: bytes, options: TableOptions) -> tuple[set[str], str]:
    """Returns the days, and a note about the rows that were left out."""
    if file_name.lower().endswith((".ics", ".ical")):
        return _collect(_read_ical(content, options.encoding)), ""
    table = TableDays.read(content, options)
    days = _collect(table)
    skipped = table.rows_without_date
    if not skipped:
        return days, ""
    listed = ", ".join(f"row {number}" for number in skipped[:MAX_LISTED_ROWS])
    more = ", ..." if len(skipped) > MAX_LISTED_ROWS else "."
    return days, f" {pluralize(len(skipped), 'row')} without a date left out: {listed}{more}"


def _collect(dates: Iterable[date]) -> set[str]:
    days: set[str] = set()
    for day in dates:
        days.add(day.isoformat())
        if len(days) > MAX_DAYS:
            raise ValidationError(f"The file has more than {MAX_DAYS:,} days.")
    if not days:
        raise ValidationError("The file has no dates.")
    return days


def _read_ical(content: bytes, encoding: str) -> Iterator[date]:
    # These packages are slow to import, and most processes never need them.
    import icalendar
    import recurring_ical_events

    if len(content) > MAX_BYTES:
        raise ValidationError(f"The file is larger than {MAX_BYTES // 2**20} MB.")
    last_year = timezone.now().year + MAX_YEARS_AHEAD
    try:
        feed = icalendar.Calendar.from_ical(decode(content, encoding))
        # The events come in the order of their start.
        for count, event in enumerate(recurring_ical_events.of(feed).all()):
            start = event.decoded("DTSTART")
            end = event.decoded("DTEND")
            if start.year > last_year:
                return
            if count > MAX_ICAL_EVENTS:
                raise ValidationError(f"The file has more than {MAX_ICAL_EVENTS:,} events.")
            if event.get("STATUS") != "CANCELLED":
                yield from _days_covered(start, end)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ValidationError(f"The file cannot be read as iCalendar: {str(error)[:200]}") from None


def _days_covered(start: date, end: date) -> Iterator[date]:
    """Yields the days of an event. Its end is exclusive, so an event that ends at midnight does not cover that day."""
    first_day = _date_of(start)
    day_count = (_date_of(end) - first_day).days
    if isinstance(end, datetime) and end.time() != time.min:
        day_count += 1
    for offset in range(max(1, day_count)):
        yield first_day + timedelta(days=offset)


def _date_of(value: date) -> date:
    return value.date() if isinstance(value, datetime) else value
