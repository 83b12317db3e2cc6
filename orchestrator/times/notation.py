"""How people write durations, times, dates and switches. Each reader names what it expected."""

import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import cache
from zoneinfo import available_timezones

from django.core.exceptions import ValidationError

from orchestrator.times.wallclock import first_instant

UNIT_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
LONGEST_DURATION = timedelta(days=3660)
YEARS = range(1970, 2100)

_AMOUNT = r"(\d{1,9}(?:\.\d+)?)\s*(d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)\s*"
_CLOCK = r"(\d{1,4})[:.]([0-5]\d)(?:[:.]([0-5]\d))?"


def parse_duration(text: str) -> timedelta:
    typed = text.strip().lower()
    if typed == "0":
        return timedelta()
    if ":" in typed and (clock := re.fullmatch(_CLOCK, typed)):
        seconds = sum(int(part or 0) * unit for part, unit in zip(clock.groups(), (3600, 60, 1), strict=True))
    elif re.fullmatch(f"(?:{_AMOUNT})+", typed):
        seconds = round(sum(float(n) * UNIT_SECONDS[unit[0]] for n, unit in re.findall(_AMOUNT, typed)))
    else:
        raise ValidationError(f"{text!r} is not a duration. Write 90s, 15m, 1h30m, 2d, or 01:30 for hours and minutes.")
    if seconds > LONGEST_DURATION.total_seconds():
        raise ValidationError(f"{text!r} is longer than ten years.")
    return timedelta(seconds=seconds)


def format_duration(duration: timedelta) -> str:
    left, parts = int(duration.total_seconds()), []
    for unit, size in UNIT_SECONDS.items():
        amount, left = divmod(left, size)
        if amount:
            parts.append(f"{amount}{unit}")
    return "".join(parts) or "0s"


def parse_time_of_day(text: str) -> time:
    if clock := re.fullmatch(_CLOCK + r"\s*([ap]m)?", text.strip().lower()):
        hour, half = int(clock[1]), clock[4]
        if 1 <= hour <= 12 if half else hour < 24:
            hour = hour % 12 + 12 * (half == "pm") if half else hour
            return time(hour, int(clock[2]), int(clock[3] or 0))
    raise ValidationError(f"{text!r} is not a time of day. Write 09:00 or 18:30:15.")


def format_time_of_day(moment: time) -> str:
    return moment.isoformat("seconds" if moment.second else "minutes")


def parse_datetime(text: str, *, default_time: time = time.min) -> datetime:
    """Naive unless the text has an offset: only the caller knows which zone is meant."""
    typed = text.strip()
    if dotted := re.fullmatch(r"(\d{1,2})\.(\d{1,2})\.(\d{4})(.*)", typed):
        typed = f"{dotted[3]}-{dotted[2]:0>2}-{dotted[1]:0>2}{dotted[4]}"
    typed = re.sub(r"\s+(\d):", r" 0\1:", typed, count=1)
    try:
        moment = datetime.fromisoformat(typed)
    except ValueError:
        raise ValidationError(f"{text!r} is not a date and time. Write 2027-01-05 09:00 or 05.01.2027 09:00.") from None
    if moment.year not in YEARS:
        raise ValidationError(f"{text!r} is outside the years {YEARS[0]} to {YEARS[-1]}.")
    has_time = len(typed) > len("2027-01-05")
    return moment if has_time else datetime.combine(moment, default_time)


def in_zone(moment: datetime, zone: tzinfo) -> datetime:
    """The instant that `moment` names, in UTC. Without an offset it is read in `zone`."""
    return (moment if moment.tzinfo else first_instant(moment, zone)).astimezone(UTC)


def format_datetime(moment: datetime, zone: tzinfo) -> str:
    return f"{moment.astimezone(zone):%Y-%m-%d %H:%M:%S}"


def parse_date(text: str) -> date:
    try:
        return parse_datetime(text).date()
    except ValidationError:
        raise ValidationError(f"{text!r} is not a date. Write 2027-12-24 or 24.12.2027.") from None


@cache
def _zones_by_lower_name() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}


def parse_zone_name(text: str) -> str:
    try:
        return _zones_by_lower_name()[text.strip().lower()]
    except KeyError:
        raise ValidationError(f"{text!r} is not a time zone. Write a name such as Europe/Berlin.") from None
