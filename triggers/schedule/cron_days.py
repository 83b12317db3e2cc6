"""The items of a cron expression's two day fields, and the days of a month that each one names."""

from calendar import monthrange
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache

from croniter import croniter

from triggers.schedule.rules import LAST


@dataclass(frozen=True)
class MonthDay:
    """An item of the day-of-month field.

    `15` is MonthDay(15), `L-3` is MonthDay(3, from_end=True), and `15W` is MonthDay(15, nearest_weekday=True).
    """

    number: int
    from_end: bool = False
    nearest_weekday: bool = False

    def days_in(self, year: int, month: int) -> set[int]:
        month_length = monthrange(year, month)[1]
        day = month_length - self.number if self.from_end else self.number
        if not 1 <= day <= month_length:
            return set()
        if self.nearest_weekday:
            return _find_with_croniter(f"0 0 {day}W * *", year, month)
        return {day}


@dataclass(frozen=True)
class WeekDay:
    """An item of the day-of-week field.

    `FRI` is WeekDay(5), `FRI#3` is WeekDay(5, week=3), and `FRIL` is WeekDay(5, week=LAST).
    """

    number: int  # 0 is Sunday, in both dialects.
    week: int | None = None  # None means every week.

    def days_in(self, year: int, month: int) -> set[int]:
        if self.week == LAST:
            return _find_with_croniter(f"0 0 * * L{self.number}", year, month)
        if self.week:
            return _find_with_croniter(f"0 0 * * {self.number}#{self.week}", year, month)
        # `monthrange` counts weekdays from Monday. If the 1st is a Friday (4), the first Sunday (6) is the 3rd.
        weekday_of_first, month_length = monthrange(year, month)
        weekday = (self.number - 1) % 7
        first_day = 1 + (weekday - weekday_of_first) % 7
        return set(range(first_day, month_length + 1, 7))


@lru_cache(maxsize=4096)
def _find_with_croniter(expression: str, year: int, month: int) -> set[int]:
    """Returns the one day of the month that the expression names, or an empty set if the month has none.

    croniter is given only one item at a time, and never a time zone. In a whole expression it would read 9-9 as
    every hour, number Quartz's weekdays as Debian does, and accept 30 February.
    """
    before_month = datetime(year, month, 1) - timedelta(minutes=1)
    match = croniter(expression, before_month).get_next(datetime)
    if (match.year, match.month) != (year, month):
        return set()
    return {match.day}
