"""A rule says on which days it fires, and at which times on the wall clock."""

from calendar import monthrange
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Protocol

from triggers.calendars.workdays import WEEKDAYS, Workdays, working_days_of_month

LAST = -1


class Rule(Protocol):
    @property
    def times(self) -> Sequence[int]:
        """In order, in seconds from the day's midnight."""

    @property
    def follows_real_clock(self) -> bool:
        """Fires in both passes of a repeated hour, and not at all for one that is skipped."""

    def fires_on(self, day: date) -> bool: ...


@dataclass(frozen=True)
class Repeat:
    unit: str
    anchor: date  # `every` counts from its day, week or month
    times: Sequence[int]
    follows_real_clock: bool = False
    every: int = 1
    weekdays: tuple[str, ...] = ()
    day: int | None = None
    week: int | None = None
    working_day: int | None = None
    workdays: Workdays | None = None

    def fires_on(self, day: date) -> bool:
        if (self._ordinal(day) - self._ordinal(self.anchor)) % self.every:
            return False
        if self.weekdays and WEEKDAYS[day.weekday()] not in self.weekdays:
            return False
        return self.unit != "monthly" or self._is_day_of_month(day)

    def _ordinal(self, day: date) -> int:
        if self.unit == "monthly":
            return day.year * 12 + day.month
        return (day.toordinal() - 1) // (7 if self.unit == "weekly" else 1)  # Day 1 is a Monday.

    def _is_day_of_month(self, day: date) -> bool:
        length = monthrange(day.year, day.month)[1]
        if self.day:
            return day.day == (length if self.day == LAST else min(self.day, length))
        if self.week:
            return day.day + 7 > length if self.week == LAST else (day.day + 6) // 7 == self.week
        assert self.working_day and self.workdays
        working = working_days_of_month(self.workdays, day.year, day.month)
        return [day] == (working if self.working_day == LAST else working[: self.working_day])[-1:]
