"""Reads the days that the events of an iCalendar file cover."""

from collections.abc import Iterator
from datetime import date, datetime, time, timedelta

from django.core.exceptions import ValidationError
from django.utils import timezone

from orchestrator.tables.reading import MAX_BYTES
from orchestrator.text.strings import decode

MAX_EVENTS = 100_000
MAX_YEARS_AHEAD = 10  # An event that repeats without end is followed this far.


def read_ical_days(content: bytes, encoding: str) -> Iterator[date]:
    # These are slow to import, and most processes never need them.
    import recurring_ical_events

    from triggers.calendars import ical

    if len(content) > MAX_BYTES:
        raise ValidationError(f"The file is larger than {MAX_BYTES // 2**20} MB.")
    last_year = timezone.now().year + MAX_YEARS_AHEAD
    try:
        calendar = ical.parse(decode(ical.join_split_characters(content), encoding))
        # The events come in the order of their start.
        for count, event in enumerate(recurring_ical_events.of(calendar).all()):
            start = _local(event.decoded("DTSTART"))
            end = _local(event.decoded("DTEND"))
            if start.year > last_year:
                return
            if count > MAX_EVENTS:
                raise ValidationError(f"The file has more than {MAX_EVENTS:,} events.")
            if str(event.get("STATUS")).upper() != "CANCELLED":
                yield from _days_covered(start, end)
    except ical.PARSE_ERRORS as error:
        raise ValidationError(f"The file cannot be read as iCalendar: {str(error)[:200]}") from None


def _local(value: date) -> date:
    """A time in UTC does not tell where its author is. Local midnight is often written as 23:00 of the day before."""
    if isinstance(value, datetime) and value.tzname() == "UTC" and value.time() != time.min:
        local = value.astimezone(timezone.get_default_timezone())
        if local.time() == time.min:
            return local
    return value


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
