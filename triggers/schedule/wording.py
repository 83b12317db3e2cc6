"""A schedule in words, from what was parsed, so that the words cannot differ from what fires."""

from calendar import month_name
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from itertools import groupby

from orchestrator.times.notation import format_duration, format_time_of_day
from triggers.calendars.opening import clock_of
from triggers.calendars.workdays import WEEKDAY_NAMES, WEEKDAYS
from triggers.schedule.cron import FROM_SUNDAY, Cron, MonthDay, WeekDay
from triggers.schedule.rules import LAST, Repeat

MAX_TIMES_LISTED = 6
UNITS = {"daily": "day", "weekly": "week", "monthly": "month"}


def listed(words: Iterable[str]) -> str:
    *first, last = words
    return f"{', '.join(first)} and {last}" if first else last


def ordinal(number: int) -> str:
    if number == LAST:
        return "last"
    return f"{number}{'th' if 10 < number < 14 else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"


def _spans(numbers: Iterable[int], name: Callable[[int], str] = str) -> list[str]:
    words = []
    for _, pairs in groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0]):
        run = [name(number) for _, number in pairs]
        words += [f"{run[0]} to {run[-1]}"] if len(run) > 2 else run
    return words


def _clock(seconds: int) -> str:
    return format_time_of_day(clock_of(seconds))


def _at(times: Sequence[int]) -> str:
    return f"at {listed(map(_clock, times))}"


def _every(seconds: int) -> str:
    return f"every {format_duration(timedelta(seconds=seconds))}"


def describe_repeat(rule: Repeat) -> str:
    unit = UNITS[rule.unit]
    days = f"every {unit}" if rule.every == 1 else f"every {rule.every} {unit}s"
    weekdays = rule.weekdays and listed(_spans(map(WEEKDAYS.index, rule.weekdays), WEEKDAY_NAMES.__getitem__))
    if rule.day:
        days += f" on the {ordinal(rule.day)}{' day' if rule.day == LAST else ''}"
    elif rule.working_day:
        days += f" on the {ordinal(rule.working_day)} working day"
    elif weekdays:
        days += f" on the {ordinal(rule.week)} {weekdays}" if rule.week else f" on {weekdays}"
    if isinstance(rule.times, range):
        return _every(rule.times.step) + ("" if days == "every day" else f", {days}")
    return f"{days} {_at(rule.times)}"


def describe_cron(cron: Cron) -> str:
    days = [f"on {listed(words)}" for words in (_month_days(cron.month_days), _week_days(cron.week_days)) if words]
    parts = [_cron_times(cron), (" or " if cron.either_day_will_do else " if also ").join(days)]
    if not days and len(cron.times) <= MAX_TIMES_LISTED:
        parts = [f"every day {parts[0]}"]
    if len(cron.months) < 12:
        parts.append(f"in {listed(_spans(cron.months, month_name.__getitem__))}")
    if cron.years:
        parts.append(f"in {listed(_spans(cron.years))}")
    return " ".join(filter(None, parts))


def _cron_times(cron: Cron) -> str:
    times = cron.times
    if len(times) <= MAX_TIMES_LISTED:
        return _at(times)
    step = times[1] - times[0]
    if times == tuple(range(times[0], times[-1] + 1, step)):
        is_all_day = times[0] == 0 and times[-1] + step == 86400
        return _every(step) if is_all_day else f"{_every(step)} from {_clock(times[0])} to {_clock(times[-1])}"
    fields = [("second", cron.seconds, 60), ("minute", cron.minutes, 60), ("hour", cron.hours, 24)]
    return "at " + " of ".join(
        f"every {unit}" if len(values) == size else f"{unit} {listed(_spans(values))}"
        for unit, values, size in fields[cron.seconds == (0,) :]
    )


def _month_days(days: Sequence[MonthDay]) -> list[str]:
    plain = [day for day in days if not day.from_end and not day.nearest_weekday]
    words = [f"the {span}" for span in _spans((day.number for day in plain), ordinal)]
    for day in (day for day in days if day not in plain):
        name = f"the {ordinal(day.number)}"
        if day.from_end:
            name = f"the {ordinal(day.number + 1)} last day" if day.number else "the last day"
        words.append(f"the weekday nearest {name}" if day.nearest_weekday else name)
    return words


def _week_days(days: Sequence[WeekDay]) -> list[str]:
    plain = _spans(((day.number - 1) % 7 for day in days if not day.occurrence), WEEKDAY_NAMES.__getitem__)
    return plain + [f"the {ordinal(day.occurrence)} {FROM_SUNDAY[day.number]}" for day in days if day.occurrence]
