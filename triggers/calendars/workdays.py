"""Which days are working days. Pure: no database and no clock."""

from calendar import monthrange
from dataclasses import dataclass
from datetime import date
from functools import lru_cache

from django.core.exceptions import ValidationError

WEEKDAY_NAMES = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
WEEKDAYS = tuple(name[:3].lower() for name in WEEKDAY_NAMES)


def parse_weekday(text: str) -> str:
    typed = text.strip().lower()
    for short, name in zip(WEEKDAYS, WEEKDAY_NAMES, strict=True):
        if len(typed) >= 2 and name.lower().startswith(typed):
            return short
    raise ValidationError(f"{text.strip()!r} is not one of {', '.join(WEEKDAYS)}.")


@lru_cache(maxsize=2048)
def _official(country: str, subdivision: str, year: int) -> tuple[dict[date, str], frozenset[date]]:
    """The year's public holidays, and the weekend days that the state has made working days."""
    if not country:
        return {}, frozenset()
    import holidays  # Slow to import, and most processes never need it.

    # The language is given, or the names would follow the server's locale.
    found = holidays.country_holidays(country, subdivision or None, years=year, language="en_US")
    return dict(found), frozenset(found.weekend_workdays)


@dataclass(frozen=True)
class Workdays:
    name: str
    weekend: tuple[str, ...] = ("sat", "sun")
    country: str = ""
    subdivision: str = ""
    days_off: frozenset[date] = frozenset()
    working_days: frozenset[date] = frozenset()

    def why_off(self, day: date) -> str:
        if day in self.working_days:
            return ""
        public, made_working = _official(self.country, self.subdivision, day.year)
        is_weekend = WEEKDAYS[day.weekday()] in self.weekend and day not in made_working
        if not (is_weekend or day in public or day in self.days_off):
            return ""
        occasion = public.get(day) or (WEEKDAY_NAMES[day.weekday()] if is_weekend else "")
        return f"{day} is a day off in calendar {self.name}{f': {occasion}' if occasion else ''}."


@lru_cache(maxsize=2048)
def working_days_of_month(workdays: Workdays, year: int, month: int) -> list[date]:
    days = (date(year, month, number + 1) for number in range(monthrange(year, month)[1]))
    return [day for day in days if not workdays.why_off(day)]
