"""Parses and formats durations, times of day, dates and time zones as people write them."""

import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import cache
from zoneinfo import available_timezones

from django.core.exceptions import ValidationError

from orchestrator.times.wallclock import first_instant

UNIT_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
MAX_DURATION = timedelta(days=3660)
YEARS = range(1970, 2100)

# A number with its unit, such as "1.5h" or "10 minutes".
_AMOUNT = r"(\d{1,9}(?:\.\d+)?)\s*(d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)\s*"
# Hours, minutes and optional seconds, such as "9:30" or "18.30.15".
_CLOCK = r"(\d{1,4})[:.]([0-5]\d)(?:[:.]([0-5]\d))?"
_DOTTED_DATE = r"(\d{1,2})\.(\d{1,2})\.(\d{4})(.*)"


def parse_duration(text: str) -> timedelta:
    normalized = text.strip().lower()
    if normalized == "0":
        return timedelta()
    clock = re.fullmatch(_CLOCK, normalized)
    # Without a colon, "1.30" could also mean 1.3 of some unit.
    if clock and ":" in normalized:
        seconds = int(clock[1]) * 3600 + int(clock[2]) * 60 + int(clock[3] or 0)
    elif re.fullmatch(f"(?:{_AMOUNT})+", normalized):
        amounts = re.findall(_AMOUNT, normalized)
        seconds = round(sum(float(number) * UNIT_SECONDS[unit[0]] for number, unit in amounts))
    else:
        raise ValidationError(f"{text!r} is not a duration. Write 90s, 15m, 1h30m, 2d, or 01:30 for hours and minutes.")
    if seconds > MAX_DURATION.total_seconds():
        raise ValidationError(f"{text!r} is longer than ten years.")
    return timedelta(seconds=seconds)


def format_duration(duration: timedelta) -> str:
    remaining = int(duration.total_seconds())
    text = ""
    for unit, unit_seconds in UNIT_SECONDS.items():
        amount, remaining = divmod(remaining, unit_seconds)
        if amount:
            text += f"{amount}{unit}"
    return text or "0s"


def parse_time_of_day(text: str) -> time:
    clock = re.fullmatch(_CLOCK + r"\s*([ap]m)?", text.strip().lower())
    if clock:
        hour = int(clock[1])
        minute = int(clock[2])
        second = int(clock[3] or 0)
        am_or_pm = clock[4]
        if not am_or_pm and hour < 24:
            return time(hour, minute, second)
        if am_or_pm and 1 <= hour <= 12:
            offset = 12 if am_or_pm == "pm" else 0
            return time(hour % 12 + offset, minute, second)
    raise ValidationError(f"{text!r} is not a time of day. Write 09:00 or 18:30:15.")


def format_time_of_day(moment: time) -> str:
    return moment.isoformat("seconds" if moment.second else "minutes")


def parse_datetime(text: str, *, default_time: time = time.min) -> datetime:
    """Returns a naive datetime unless the text has an offset. `in_zone` applies the time zone."""
    iso_text = text.strip()
    dotted = re.fullmatch(_DOTTED_DATE, iso_text)
    if dotted:
        day, month, year, rest = dotted.groups()
        iso_text = f"{year}-{month:0>2}-{day:0>2}{rest}"
    # ISO 8601 needs two digits for the hour.
    iso_text = re.sub(r"\s+(\d):", r" 0\1:", iso_text, count=1)
    try:
        moment = datetime.fromisoformat(iso_text)
    except ValueError:
        raise ValidationError(f"{text!r} is not a date and time. Write 2027-01-05 09:00 or 05.01.2027 09:00.") from None
    if moment.year not in YEARS:
        raise ValidationError(f"{text!r} is outside the years {YEARS[0]} to {YEARS[-1]}.")
    has_time = len(iso_text) > len("2027-01-05")
    return moment if has_time else datetime.combine(moment, default_time)


def in_zone(moment: datetime, zone: tzinfo) -> datetime:
    """Converts `moment` to UTC. A naive datetime is read as local time in `zone`."""
    if moment.tzinfo:
        return moment.astimezone(UTC)
    return first_instant(moment, zone)


def format_datetime(moment: datetime, zone: tzinfo) -> str:
    return f"{moment.astimezone(zone):%Y-%m-%d %H:%M:%S}"


def parse_date(text: str) -> date:
    try:
        return parse_datetime(text).date()
    except ValidationError:
        raise ValidationError(f"{text!r} is not a date. Write 2027-12-24 or 24.12.2027.") from None


@cache
def _zones_by_lowercase_name() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}


def parse_zone_name(text: str) -> str:
    try:
        return _zones_by_lowercase_name()[text.strip().lower()]
    except KeyError:
        raise ValidationError(f"{text!r} is not a time zone. Write a name such as Europe/Berlin.") from None
