"""Between what a wall clock shows and real instants, where daylight saving makes the two differ."""

from datetime import UTC, datetime, time, timedelta, tzinfo
from typing import NamedTuple

DAY = 86400


class ClockChange(NamedTuple):
    """At the Unix time `at`, the offset from UTC goes from `before` to `after` seconds."""

    at: int
    before: int
    after: int


def utc_offset(zone: tzinfo, instant: int) -> int:
    return int((datetime.fromtimestamp(instant, zone).utcoffset() or timedelta()).total_seconds())


def clock_change(zone: tzinfo, start: int, end: int) -> ClockChange:
    """The change between two Unix times a few days apart. With none, `before` equals `after`."""
    before, after = utc_offset(zone, start), utc_offset(zone, end)
    while before != after and end - start > 1:
        middle = (start + end) // 2
        start, end = (middle, end) if utc_offset(zone, middle) == before else (start, middle)
    return ClockChange(end, before, after)


def first_instant(wall: datetime, zone: tzinfo) -> datetime:
    """When the clock first shows `wall`; for a time that is skipped, when the gap ends."""
    instant = wall.replace(tzinfo=zone, fold=0).astimezone(UTC)
    if instant.astimezone(zone).replace(tzinfo=None) == wall:
        return instant
    late = int(instant.timestamp())
    return datetime.fromtimestamp(clock_change(zone, late - DAY, late + 1).at, UTC)


def next_time_of_day(clock: time, zone: tzinfo, after: datetime) -> datetime:
    day = after.astimezone(zone).date()
    while (instant := first_instant(datetime.combine(day, clock), zone)) <= after:
        day += timedelta(days=1)
    return instant
