"""The trigger that fires on a schedule."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import datetime

from django.core.exceptions import ValidationError
from django.db import models

from orchestrator.vault.hashing import digest
from triggers.engine.models import Trigger
from triggers.schedule.fields import RULE_FIELDS, Scheduled
from triggers.schedule.occurrences import FiredOccurrences
from triggers.schedule.progress import ScheduleProgress
from triggers.schedule.timetable import Timetable
from triggers.schedule.validation import validate_has_future_firing, validate_rule

__all__ = ["Missed", "ScheduleProgress", "ScheduleTrigger"]


class Missed(models.TextChoices):
    RUN_ONCE = "run_once", "Run one job for all of them"
    SKIP = "skip", "Skip them"
    RUN_ALL = "run_all", "Run a job for each, in order"


class ScheduleTrigger(Trigger, Scheduled):
    missed = models.CharField(
        "missed firings",
        max_length=10,
        choices=Missed,
        default=Missed.RUN_ONCE,
        help_text="What happens to firings that are more than a minute late because the server was down.",
    )

    sections = {"schedule": (*RULE_FIELDS, "missed")}
    state_parts = (*Trigger.state_parts, "progress")

    class Meta:
        verbose_name = "trigger"

    def superseded_by(self, field_names: Collection[str]) -> Iterator[str]:
        yield from super().superseded_by(field_names)
        yield from self.superseded_rule_fields(field_names)

    def clean(self) -> None:
        super().clean()
        validate_rule(self)
        validate_has_future_firing(self, self.stored())
        if self.continuous and not self.max_concurrent:
            raise ValidationError({"max_concurrent": "A continuous schedule needs the number of jobs to keep running."})

    def load_occurrences(self) -> FiredOccurrences:
        """Returns a copy. After changing it, pass it to `progress.store_occurrences`."""
        rule_digest = self._rule_digest()
        stored = self.progress.occurrences
        if stored.get("rule") != rule_digest:
            return FiredOccurrences(rule_digest)
        return FiredOccurrences(**stored)

    def _rule_digest(self) -> str:
        """The digest is stored, so the way it is computed must not change."""
        values = self.rule_values()
        # Like the calendar, this field only moves firings. The occurrences stay the same.
        del values["on_day_off"]
        texts = [str(value) for value in (*values.values(), self.timezone)]
        return digest(repr(texts))[:16]

    @property
    def timetable(self) -> Timetable | None:
        timetable = super().timetable
        # Most schedules have no stored occurrences, and an unsaved one has no progress at all.
        if timetable is None or not hasattr(self, "progress") or not self.progress.occurrences:
            return timetable
        ruled_out = self.load_occurrences().ruled_out
        if not ruled_out:
            return timetable
        reasons = {datetime.fromisoformat(at): reason for at, reason in ruled_out.items()}
        return replace(timetable, ruled_out=reasons)
