"""When a trigger's hours and calendar are open. Pure: no database and no clock."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from django.core.exceptions import ValidationError

from orchestrator.times.notation import format_time_of_day, parse_time_of_day
from orchestrator.times.wallclock import DAY, first_instant
from triggers.calendars.workdays import Workdays

ONE_DAY = timedelta(days=1)
LONGEST_CLOSURE = 3660  # days


def seconds_of(clock: time) -> int:
    return clock.hour * 3600 + clock.minute * 60 + clock.second


def clock_of(seconds: int) -> time:
    return time(seconds // 3600 % 24, seconds // 60 % 60, seconds % 60)


@dataclass(frozen=True)
class Hours:
    """In seconds from the midnight of the day on which they open, so `end` may lie past the next one."""

    start: int = 0
    end: int = DAY

    @classmethod
    def parse(cls, text: str) -> "Hours":
        if not text.strip():
            return cls()
        parts = re.split(r"\s*(?:-|\u2013|to)\s*", text.strip())
        if len(parts) != 2:
            raise ValidationError(f"{text!r} is not a span of hours. Write 08:00-17:00.")
        start, end = (DAY if part == "24:00" else seconds_of(parse_time_of_day(part)) for part in parts)
        if start in {end, DAY}:
            raise ValidationError(f"{text!r} starts where it ends. For the whole day, leave it empty.")
        return cls(start, end if end > start else end + DAY)

    def __str__(self) -> str:
        end = "24:00" if self.end == DAY else format_time_of_day(clock_of(self.end))
        return f"{format_time_of_day(clock_of(self.start))}-{end}"


@dataclass(frozen=True)
class OpeningHours:
    zone: ZoneInfo
    hours: Hours = Hours()
    workdays: Workdays | None = None

    def day_of(self, instant: datetime) -> date | None:
        """The day whose hours the instant is in."""
        wall = instant.astimezone(self.zone)
        seconds = seconds_of(wall.time())
        if self.hours.start <= seconds < self.hours.end:
            return wall.date()
        return wall.date() - ONE_DAY if seconds + DAY < self.hours.end else None

    def why_off(self, day: date) -> str:
        return self.workdays.why_off(day) if self.workdays else ""

    def why_closed(self, instant: datetime) -> str:
        if day := self.day_of(instant):
            return self.why_off(day)
        return f"It is outside its hours, {self.hours} ({self.zone})."

    def span(self, day: date) -> tuple[datetime, datetime]:
        midnight = datetime.combine(day, time.min)
        start, end = (midnight + timedelta(seconds=seconds) for seconds in (self.hours.start, self.hours.end))
        return first_instant(start, self.zone), first_instant(end, self.zone)

    def next_open(self, instant: datetime) -> datetime | None:
        if not self.why_closed(instant):
            return instant
        today = instant.astimezone(self.zone).date()
        openings = (self.span(today + timedelta(days=ahead))[0] for ahead in range(LONGEST_CLOSURE))
        return next((at for at in openings if at > instant and not self.why_closed(at)), None)

    def open_time(self, start: datetime, end: datetime, *, enough: timedelta) -> timedelta:
        """How long it was open between two instants. Counting stops at `enough`."""
        total, day = timedelta(), end.astimezone(self.zone).date()
        while total < enough and (span := self.span(day))[1] > start.astimezone(UTC):
            if not self.why_off(day):
                total += max(timedelta(), min(span[1], end) - max(span[0], start))
            day -= ONE_DAY
        return total
