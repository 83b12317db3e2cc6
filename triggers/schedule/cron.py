"""Debian cron (five fields) and Quartz cron (six or seven).

croniter finds the special days. It never sees a time zone or a whole expression, since it reads 9-9 as
every hour, numbers Quartz's weekdays as Debian's, and accepts 30 February.
"""

import re
from calendar import month_name, monthrange
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cached_property, lru_cache

from croniter import croniter
from django.core.exceptions import ValidationError

from orchestrator.times.notation import YEARS
from triggers.calendars.workdays import WEEKDAY_NAMES

MACROS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
FROM_SUNDAY = (WEEKDAY_NAMES[-1], *WEEKDAY_NAMES[:-1])
ONE_CYCLE = range(2000, 2028)  # Every kind of year comes once in 28.


@dataclass(frozen=True)
class Field:
    label: str
    low: int
    high: int
    size: int  # after which its values repeat
    names: tuple[str, ...] = ()

    def number(self, text: str) -> int:
        for position, name in enumerate(self.names):
            if text in {name.lower(), name.lower()[:3]}:
                return self.low + position
        if not re.fullmatch("[0-9]{1,4}", text) or not self.low <= int(text) <= self.high:
            raise ValidationError(f"The {self.label} must be from {self.low} to {self.high}, not {text.upper()!r}.")
        return int(text)

    def values(self, item: str, *, any_step: bool = False) -> set[int]:
        span, has_step, step = item.partition("/")
        if has_step and not (re.fullmatch("[0-9]{1,4}", step) and 1 <= int(step) <= (9999 if any_step else self.size)):
            raise ValidationError(f"The step in the {self.label} must be from 1 to {self.size}, not {step!r}.")
        if span == "*" or (has_step and not span):
            first, last = self.low, self.high
        else:
            start, is_range, end = span.partition("-")
            first = self.number(start)
            last = self.number(end) if is_range else self.high if has_step else first
        if last < first and self is YEAR:
            raise ValidationError(f"The years {span} run backwards.")
        wrapped = range(first, last + self.size * (last < first) + 1, int(step or 1))
        return {(value - self.low) % self.size + self.low for value in wrapped}

    def all_values(self, text: str) -> tuple[int, ...]:
        return tuple(sorted({value for item in text.split(",") for value in self.values(item)}))


SECOND = Field("second", 0, 59, 60)
MINUTE = Field("minute", 0, 59, 60)
HOUR = Field("hour", 0, 23, 24)
DAY = Field("day of the month", 1, 31, 31)
MONTH = Field("month", 1, 12, 12, tuple(month_name[1:]))
DEBIAN_WEEKDAY = Field("day of the week", 0, 7, 7, FROM_SUNDAY)
QUARTZ_WEEKDAY = Field("day of the week (1 is Sunday in Quartz)", 1, 7, 7, FROM_SUNDAY)
YEAR = Field("year", YEARS[0], YEARS[-1], len(YEARS))


@dataclass(frozen=True)
class MonthDay:
    number: int  # with `from_end`, how many days before the last
    from_end: bool = False
    nearest_weekday: bool = False

    def days_in(self, year: int, month: int) -> set[int]:
        length = monthrange(year, month)[1]
        day = length - self.number if self.from_end else self.number
        if not 1 <= day <= length:
            return set()
        return _special(f"0 0 {day}W * *", year, month) if self.nearest_weekday else {day}


@dataclass(frozen=True)
class WeekDay:
    number: int  # 0 is Sunday
    occurrence: int = 0  # 0 is each, -1 the last

    def days_in(self, year: int, month: int) -> set[int]:
        if self.occurrence:
            item = f"L{self.number}" if self.occurrence < 0 else f"{self.number}#{self.occurrence}"
            return _special(f"0 0 * * {item}", year, month)
        weekday_of_first, length = monthrange(year, month)
        return set(range((self.number - 1 - weekday_of_first) % 7 + 1, length + 1, 7))


@lru_cache(maxsize=4096)
def _special(expression: str, year: int, month: int) -> set[int]:
    found = croniter(expression, datetime(year, month, 1) - timedelta(minutes=1)).get_next(datetime)
    return {found.day} if (found.year, found.month) == (year, month) else set()


@dataclass(frozen=True, eq=False)
class Cron:
    seconds: tuple[int, ...]
    minutes: tuple[int, ...]
    hours: tuple[int, ...]
    month_days: tuple[MonthDay, ...]  # empty is any
    months: tuple[int, ...]
    week_days: tuple[WeekDay, ...]  # empty is any
    years: tuple[int, ...]  # empty is any
    either_day_will_do: bool
    follows_real_clock: bool

    @cached_property
    def times(self) -> tuple[int, ...]:
        return tuple(h * 3600 + m * 60 + s for h in self.hours for m in self.minutes for s in self.seconds)

    def fires_on(self, day: date) -> bool:
        return day.day in _days(self, day.year, day.month)


@lru_cache(maxsize=8192)
def _days(cron: Cron, year: int, month: int) -> set[int]:
    if month not in cron.months or (cron.years and year not in cron.years):
        return set()
    every_day = set(range(1, monthrange(year, month)[1] + 1))
    by_month, by_week = (
        {day for item in items for day in item.days_in(year, month)} if items else every_day
        for items in (cron.month_days, cron.week_days)
    )
    return by_month | by_week if cron.either_day_will_do else by_month & by_week


@lru_cache(maxsize=4096)
def parse(expression: str) -> Cron:
    text = expression.strip().lower()
    if text.startswith("@") and text not in MACROS:
        raise ValidationError(f"{expression!r} is not one of {', '.join(MACROS)}.")
    fields = MACROS.get(text, text).split()
    if len(fields) not in {5, 6, 7}:
        raise ValidationError(f"It has {len(fields)} fields. Cron has 5, and Quartz cron 6 or 7.")
    is_quartz = len(fields) > 5
    second, minute, hour, day, month, weekday, year = [*([] if is_quartz else ["0"]), *fields, "*"][:7]
    if day == weekday == "?":
        raise ValidationError("Only one of the two day fields can be ?.")
    day, weekday = ("*" if field == "?" else field for field in (day, weekday))
    if is_quartz and "*" not in {day, weekday}:
        raise ValidationError("In Quartz cron, the day of the month or the day of the week must be ?.")
    cron = Cron(
        seconds=SECOND.all_values(second),
        minutes=MINUTE.all_values(minute),
        hours=HOUR.all_values(hour),
        # */100 is Debian's way to say "and" between the day fields.
        month_days=_month_days(day, any_step=weekday != "*"),
        months=MONTH.all_values(month),
        week_days=_week_days(weekday, QUARTZ_WEEKDAY if is_quartz else DEBIAN_WEEKDAY),
        years=() if year == "*" else YEAR.all_values(year),
        either_day_will_do=not day.startswith("*") and not weekday.startswith("*"),
        follows_real_clock=any(item.startswith(("*", "/", "0/")) for item in f"{minute},{hour}".split(",")),
    )
    if not any(_days(cron, year, month) for year in cron.years or ONE_CYCLE for month in cron.months):
        raise ValidationError(f"{expression!r} can never fire: there is no such day.")
    return cron


def _month_days(text: str, *, any_step: bool) -> tuple[MonthDay, ...]:
    days: list[MonthDay] = []
    for item in [] if text == "*" else text.split(","):
        if last := re.fullmatch(r"l(?:-([0-9]{1,4}))?(w?)", item):
            if (offset := int(last[1] or 0)) > 30:
                raise ValidationError(f"{item.upper()} is more than 30 days before the last.")
            days.append(MonthDay(offset, from_end=True, nearest_weekday=bool(last[2])))
        elif item.endswith("w"):
            days.append(MonthDay(DAY.number(item[:-1]), nearest_weekday=True))
        else:
            days += map(MonthDay, sorted(DAY.values(item, any_step=any_step)))
    return tuple(dict.fromkeys(days))


def _week_days(text: str, field: Field) -> tuple[WeekDay, ...]:
    if text == "l" and field is QUARTZ_WEEKDAY:
        text = "sat"
    days: list[WeekDay] = []
    for item in [] if text == "*" else text.split(","):
        name, is_nth, nth = item.partition("#")
        if is_nth and nth not in {"1", "2", "3", "4", "5"}:
            raise ValidationError(f"The number after # must be from 1 to 5, not {nth!r}.")
        if is_nth or (len(item) > 1 and item.endswith("l")):
            number = field.number(name if is_nth else item[:-1])
            days.append(WeekDay((number - field.low) % 7, int(nth) if is_nth else -1))
        else:
            days += (WeekDay(number - field.low) for number in sorted(field.values(item)))
    return tuple(dict.fromkeys(days))
