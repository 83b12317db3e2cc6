from collections.abc import Collection, Iterator
from copy import copy

from django.core.exceptions import ValidationError
from django.db import models

from triggers.calendars.models import Calendar
from triggers.core.models import Trigger
from triggers.schedule.fields import RULE_FIELDS, OnDayOff, Scheduled


class Missed(models.TextChoices):
    RUN_ONCE = "run_once", "Run one job for them all"
    SKIP = "skip", "Skip them"
    RUN_ALL = "run_all", "Run each, in order"


class ScheduleTrigger(Trigger, Scheduled):
    missed = models.CharField(
        "missed firings",
        max_length=10,
        choices=Missed,
        default=Missed.RUN_ONCE,
        help_text="Those that are more than a minute late because the server was down.",
    )

    sections = {"schedule": (*RULE_FIELDS, "missed")}

    class Meta:
        verbose_name = "trigger"

    def superseded_by(self, given: Collection[str]) -> Iterator[str]:
        yield from super().superseded_by(given)
        yield from self.rule_superseded_by(given)

    def clean(self) -> None:
        super().clean()
        self.clean_rule()
        self.check_lies_ahead(self.stored())
        if self.continuous and not self.max_concurrent:
            raise ValidationError({"max_concurrent": "A continuous schedule needs a number of jobs to keep going."})

    def after_calendar_change(self, before: Calendar) -> None:
        from triggers.schedule import moves

        super().after_calendar_change(before)
        former = copy(self)
        former.calendar = before
        if former.timetable and self.timetable and (self.working_day or self.timetable.on_day_off != OnDayOff.SKIP):
            moves.follow_calendar(self, former.timetable, self.timetable)
