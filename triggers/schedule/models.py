from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import datetime

from django.core.exceptions import ValidationError
from django.db import models

from orchestrator.access.models import digest
from triggers.engine.models import Trigger
from triggers.schedule.fields import RULE_FIELDS, Scheduled
from triggers.schedule.occurrences import FiredOccurrences
from triggers.schedule.progress import ScheduleProgress
from triggers.schedule.timetable import Timetable

__all__ = ["Missed", "ScheduleProgress", "ScheduleTrigger"]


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
    state_parts = (*Trigger.state_parts, "progress")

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

    def load_occurrences(self) -> FiredOccurrences:
        """Returns a copy. After changing it, pass it to `progress.store_occurrences`."""
        rule = [str(getattr(self, name)) for name in (*RULE_FIELDS, "timezone") if name != "on_day_off"]
        rule_digest = digest(repr(rule))[:16]
        stored = self.progress.occurrences
        return FiredOccurrences(**stored) if stored.get("rule") == rule_digest else FiredOccurrences(rule_digest)

    @property
    def timetable(self) -> Timetable | None:
        timetable = super().timetable
        # Most schedules have no stored occurrences, and an unsaved one has no progress at all.
        if timetable is None or not hasattr(self, "progress") or not self.progress.occurrences:
            return timetable
        ruled_out = self.load_occurrences().ruled_out
        if not ruled_out:
            return timetable
        return replace(timetable, ruled_out={datetime.fromisoformat(at): why for at, why in ruled_out.items()})
