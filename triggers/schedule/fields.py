"""The fields of a schedule, which triggers and maintenance entries share."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.utils import timezone
from django.utils.text import capfirst

from orchestrator.config.fields import DateTimeField, DurationField, ListField, OrdinalField
from orchestrator.times import notation
from triggers.calendars.opening import Hours, seconds_of
from triggers.calendars.workdays import parse_weekday
from triggers.schedule import cron, wording
from triggers.schedule.rules import Repeat
from triggers.schedule.timetable import TOLERANCE, Timetable

FORMS = ("cron", "once", "continuous", "repeat")
OF_REPEAT = ("every", "weekdays", "day", "working_day", "week", "at", "interval")
RULE_FIELDS = (*FORMS, *OF_REPEAT, "on_day_off")


def time_of_day(text: str) -> str:
    return notation.format_time_of_day(notation.parse_time_of_day(text))


def validate_cron(expression: str) -> None:
    cron.parse(expression)


class Unit(models.TextChoices):
    DAILY = "daily"
    WEEKLY = "weekly"
    MONTHLY = "monthly"


class OnDayOff(models.TextChoices):
    SKIP = "skip", "Skip it"
    NEXT = "next", "Move it to the next working day"
    PREVIOUS = "previous", "Move it to the working day before"


class Scheduled(models.Model):
    """For a model that is also `Timed`, and has `enabled`."""

    cron = models.CharField(
        max_length=500,
        blank=True,
        validators=[validate_cron],
        help_text="Five fields (0 9 * * 1-5), or Quartz's six or seven.",
    )
    once = DateTimeField(null=True, blank=True, help_text="2027-01-05 09:00")
    continuous = models.BooleanField(default=False, help_text="A new job whenever one ends.")
    repeat = models.CharField(max_length=10, choices=Unit, blank=True)
    every = models.PositiveSmallIntegerField(
        null=True,
        blank=True,
        validators=[MinValueValidator(1), MaxValueValidator(999)],
        help_text="2 is every other day, week or month, counted from the start date.",
    )
    weekdays = ListField(item=parse_weekday, help_text="mon, thu")
    day = OrdinalField(
        "day of the month", null=True, blank=True, help_text="1 to 31, or last. In a shorter month, 31 is the last."
    )
    working_day = OrdinalField(
        null=True, blank=True, help_text="Or the N-th working day, or last. It needs a calendar."
    )
    week = OrdinalField(
        "week of the month", highest=5, null=True, blank=True, help_text="Or the N-th of these weekdays, or last."
    )
    at = ListField(item=time_of_day, help_text="09:00, 15:30")
    interval = DurationField(null=True, blank=True, longest="24h", help_text="Or all through the day: 15m.")
    on_day_off = models.CharField(
        "on a day off",
        max_length=10,
        choices=OnDayOff,
        blank=True,
        help_text="When the calendar says so. Empty is skip.",
    )

    # The fields that `Timed` and the concrete model add.
    zone: Any
    opening: Any
    starts_at: Any
    ends_at: Any
    enabled: Any

    class Meta:
        abstract = True

    @property
    def form(self) -> str:
        return next((name for name in FORMS if getattr(self, name)), "repeat" if self.interval else "")

    @property
    def timetable(self) -> Timetable | None:
        """None if it is continuous."""
        if self.continuous:
            return None
        rule = self.once or (cron.parse(self.cron) if self.cron else self._repeat())
        return Timetable(rule, self.opening, self.on_day_off or OnDayOff.SKIP, self.starts_at, self.ends_at)

    def _repeat(self) -> Repeat:
        opening = self.opening
        times: Any = tuple(sorted(seconds_of(notation.parse_time_of_day(text)) for text in self.at))
        if self.interval:
            times = range(opening.hours.start, opening.hours.end, int(self.interval.total_seconds()))
        return Repeat(
            unit=self.repeat or Unit.DAILY,
            anchor=self.starts_at.astimezone(self.zone).date(),
            times=times,
            # With one firing a day, the real clock would double or drop the day's only run.
            follows_real_clock=bool(self.interval) and len(times) > 1,
            every=self.every or 1,
            weekdays=tuple(self.weekdays),
            day=self.day,
            week=self.week,
            working_day=self.working_day,
            workdays=opening.workdays,
        )

    def in_words(self) -> str:
        if self.continuous or self.once:
            words = f"once, at {notation.format_datetime(self.once, self.zone)}" if self.once else "continuously"
        else:
            words = (
                wording.describe_cron(cron.parse(self.cron)) if self.cron else wording.describe_repeat(self._repeat())
            )
        moves = {"next": ", or the next working day", "previous": ", or the working day before"}
        return str(capfirst(words)) + moves.get(self.on_day_off, "")

    def rule_superseded_by(self, given: Collection[str]) -> Iterator[str]:
        """So that a file can go from one form of schedule to another without clearing the first."""
        chosen = {name for name in RULE_FIELDS if name in given and getattr(self, name)}
        if chosen & {"cron", "once", "continuous"}:
            yield from (*FORMS, *OF_REPEAT)
        elif chosen & {"repeat", "interval"}:
            yield from ("cron", "once", "continuous")
            yield from () if "repeat" not in chosen else set(OF_REPEAT) - self._applicable()
        for choices in (("at", "interval"), ("day", "working_day", "week")):
            yield from choices if chosen.intersection(choices) else ()
        yield from ("weekdays",) if chosen & {"day", "working_day"} else ()

    def _applicable(self) -> set[str]:
        if self.form != "repeat":
            return set()
        by_unit = {
            "weekly": {"weekdays"},
            "monthly": {"day", "working_day", "week", *(["weekdays"] if self.week else [])},
        }
        return {"every", "at", "interval", *by_unit.get(self.repeat, ())}

    def clean_rule(self) -> None:
        """All that can be judged without the database or the time."""
        if not self.form:
            raise ValidationError({"cron": "Give one of cron, once, continuous, repeat and interval."})
        for choices in (FORMS, ("at", "interval"), ("day", "working_day", "week")):
            if len(chosen := [name for name in choices if getattr(self, name)]) > 1:
                raise ValidationError({chosen[1]: f"Give only one of {' and '.join(chosen)}."})
        for name in OF_REPEAT:
            if getattr(self, name) and name not in self._applicable():
                form = f"repeat: {self.repeat or 'daily'}" if self.form == "repeat" else self.form
                needs = " without week" if self.repeat == Unit.MONTHLY else ""
                raise ValidationError({name: f"It does not go with {form}{needs}."})
        if self.form == "repeat":
            self._clean_repeat()
        if self.on_day_off not in {"", OnDayOff.SKIP} and not self.opening.workdays:
            raise ValidationError({"on_day_off": "It needs a calendar."})
        self._check_gates_let_it_fire()

    def _clean_repeat(self) -> None:
        has_calendar = self.opening.workdays is not None
        if not self.at and not self.interval:
            raise ValidationError({"at": "Give the times of day, or an interval."})
        if (self.repeat == Unit.WEEKLY or self.week) and not self.weekdays:
            raise ValidationError({"weekdays": "Give the days of the week."})
        if self.repeat == Unit.MONTHLY and not (self.day or self.working_day or self.week):
            raise ValidationError({"day": "Give one of day, working_day and week."})
        if self.working_day and not has_calendar:
            raise ValidationError({"working_day": "It needs a calendar."})
        if self.day and has_calendar and not self.on_day_off:
            advice = "Say skip, next or previous, or use working_day in place of day."
            raise ValidationError({"on_day_off": f"In some months this day is a day off. {advice}"})

    def _check_gates_let_it_fire(self) -> None:
        timetable = self.timetable
        if timetable is None or self.once:
            return
        if not timetable.has_times_within_hours:
            raise ValidationError(
                {"only_between": f"It can never fire: all its times are outside {timetable.opening.hours}."}
            )
        endless = replace(timetable, ends_at=None)
        if timetable.opening.workdays and not _fires_after(endless, self.starts_at):
            everyday = replace(endless, opening=replace(timetable.opening, workdays=None, hours=Hours()))
            if self.working_day or _fires_after(everyday, self.starts_at):
                raise ValidationError({"calendar": "It can never fire: all its days are days off."})

    def check_lies_ahead(self, earlier: "Scheduled | None", lasts: timedelta = TOLERANCE) -> None:
        """A mistyped year must not pass as completed. A rule that has run its course may stay."""
        timetable, now = self.timetable, timezone.now()
        is_same = earlier is not None and all(getattr(self, name) == getattr(earlier, name) for name in RULE_FIELDS)
        if timetable is None or is_same or not self.enabled or (self.ends_at and self.ends_at <= now):
            return
        if not _fires_after(timetable, now - lasts):
            if _fires_after(replace(timetable, ends_at=None), now - lasts):
                raise ValidationError({"ends_at": "It can never fire: it ends before its first firing."})
            raise ValidationError({self.form: "It can never fire: its time has passed, or is before starts_at."})


def _fires_after(timetable: Timetable, after: datetime) -> bool:
    return any(timetable.firings(after - timedelta(seconds=1)))
