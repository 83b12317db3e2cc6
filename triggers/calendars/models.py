from datetime import date
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import models
from django.utils import timezone

from orchestrator.config.fields import DateTimeField, ListField, NotationField, TimezoneField
from orchestrator.config.models import InFolder, Shareable
from orchestrator.text.words import suggestion
from orchestrator.times import notation
from triggers.calendars.opening import Hours, OpeningHours, clock_of
from triggers.calendars.workdays import WEEKDAYS, Workdays, parse_weekday


def iso_date(text: str) -> str:
    return notation.parse_date(text).isoformat()


def usual_weekend() -> list[str]:
    return ["sat", "sun"]


def server_timezone() -> str:
    return settings.TIME_ZONE


class Calendar(Shareable):
    weekend = ListField(item=parse_weekday, default=usual_weekend, help_text="The days off in every week.")
    country = models.CharField(max_length=3, blank=True, help_text="Adds its public holidays: DK, DE, US.")
    subdivision = models.CharField(max_length=50, blank=True, help_text="A state or region with its own: BY, CA.")
    days_off = ListField(item=iso_date, multiline=True, help_text="Further days off, one on each line: 2027-12-24.")
    working_days = ListField(item=iso_date, multiline=True, help_text="Days that are working days whatever else says.")

    def clean(self) -> None:
        super().clean()
        if len(self.weekend) == len(WEEKDAYS) and not self.working_days:
            raise ValidationError({"weekend": "The calendar would have no working day."})
        if self.subdivision and not self.country:
            raise ValidationError({"subdivision": "It needs a country."})
        if self.country:
            self._clean_country()

    def _clean_country(self) -> None:
        import holidays  # Slow to import, and most processes never need it.

        countries = holidays.list_supported_countries()
        self.country = self.country.strip().upper()
        if self.country not in countries:
            raise ValidationError({"country": f"No public holidays are known for {self.country!r}. Give an ISO code."})
        known = {name.lower(): name for name in countries[self.country]}
        if self.subdivision and self.subdivision.strip().lower() not in known:
            hint = suggestion(self.subdivision, known) or f" It has: {', '.join(known.values()) or 'none'}."
            raise ValidationError({"subdivision": f"{self.country} has no subdivision {self.subdivision!r}.{hint}"})
        self.subdivision = known.get(self.subdivision.strip().lower(), "")

    @cached_property
    def workdays(self) -> Workdays:
        days_off, working = (frozenset(map(date.fromisoformat, days)) for days in (self.days_off, self.working_days))
        return Workdays(self.name, tuple(self.weekend), self.country, self.subdivision, days_off, working)


class HoursField(NotationField, models.CharField[str, str]):
    def parse(self, text: str) -> str:
        return str(Hours.parse(text))


class WithOpeningHours(InFolder):
    """Has a zone, hours, a calendar and a period."""

    timezone = TimezoneField(default=server_timezone, help_text="Every time of day here is read in it.")
    calendar = models.ForeignKey(
        Calendar, models.PROTECT, null=True, blank=True, help_text="Nothing starts on its days off."
    )
    only_between = HoursField(max_length=17, blank=True, help_text="08:00-17:00, or 22:00-06:00 over midnight.")
    starts_at = DateTimeField(null=True, blank=True, help_text="2027-01-05 09:00. Empty is now.")
    ends_at = DateTimeField(
        null=True, blank=True, default_time=clock_of(-1), help_text="A date alone includes that day. Empty is never."
    )

    class Meta:
        abstract = True

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    @property
    def opening(self) -> OpeningHours:
        return OpeningHours(
            self.zone, Hours.parse(self.only_between), self.calendar.workdays if self.calendar else None
        )

    def clean(self) -> None:
        super().clean()
        if self.starts_at is None:
            # `every` counts from it, so leaving it out again must not move it.
            earlier: Any = self.stored()
            self.starts_at = min(
                filter(None, [timezone.now().replace(microsecond=0), earlier and earlier.starts_at, self.ends_at])
            )
        if self.ends_at and self.ends_at < self.starts_at:
            raise ValidationError({"ends_at": "It is before starts_at."})
