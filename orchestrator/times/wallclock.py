"""Converts local times to instants, also where daylight saving skips or repeats an hour."""

from datetime import UTC, datetime, time, timedelta, tzinfo
from typing import NamedTuple

DAY = 86400  # in seconds


class ClockChange(NamedTuple):
    """At the Unix time `at`, the offset from UTC changes from `before` to `after` seconds."""

    at: int
    before: int
    after: int


def _utc_offset(zone: tzinfo, unix_time: int) -> int:
    offset = datetime.fromtimestamp(unix_time, zone).utcoffset() or timedelta()
    return int(offset.total_seconds())


def clock_change(zone: tzinfo, start: int, end: int) -> ClockChange:
    """Finds, by binary search, the clock change between two Unix times a few days apart.

    If the clocks do not change between them, `before` equals `after` in the result.
    """
    before = _utc_offset(zone, start)
    after = _utc_offset(zone, end)
    while before != after and end - start > 1:
        middle = (start + end) // 2
        if _utc_offset(zone, middle) == before:
            start = middle
        else:
            end = middle
    return ClockChange(end, before, after)


def first_instant(wall: datetime, zone: tzinfo) -> datetime:
    """Returns the first instant, in UTC, at which clocks in `zone` show the naive time `wall`.

    If daylight saving skips that time, it returns the end of the gap.
    """
    instant = wall.replace(tzinfo=zone, fold=0).astimezone(UTC)
    if instant.astimezone(zone).replace(tzinfo=None) == wall:
        return instant
    after_gap = int(instant.timestamp())
    change = clock_change(zone, after_gap - DAY, after_gap + 1)
    return datetime.fromtimestamp(change.at, UTC)


def next_time_of_day(clock: time, zone: tzinfo, after: datetime) -> datetime:
    """Returns the first instant later than `after` at which the time in `zone` is `clock`."""
    day = after.astimezone(zone).date()
    while True:
        instant = first_instant(datetime.combine(day, clock), zone)
        if instant > after:
            return instant
        day += timedelta(days=1)
