from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import datetime

from django.core.exceptions import ValidationError
from django.db import models

from orchestrator.access.models import digest
from triggers.engine.models import Trigger
from triggers.schedule.fields import RULE_FIELDS, Scheduled
from triggers.schedule.occurrences import FiredOccurrences
from triggers.schedule.timetable import Timetable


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

    @property
    def ledger(self) -> FiredOccurrences:
        """After a change, `keep` puts it back."""
        rule = [str(getattr(self, name)) for name in (*RULE_FIELDS, "timezone") if name != "on_day_off"]
        stored, key = self.state.ledger, digest(repr(rule))[:16]
        return FiredOccurrences(**stored) if stored.get("rule") == key else FiredOccurrences(key)

    def keep(self, ledger: FiredOccurrences) -> None:
        """The caller saves the state."""
        self.state.ledger = vars(ledger) if ledger.had_turn or ledger.owed or ledger.ruled_out else {}

    @property
    def timetable(self) -> Timetable | None:
        timetable = super().timetable
        has_ledger = hasattr(self, "state") and self.state.ledger  # Most have none, and an unsaved one has no state.
        if timetable and has_ledger and (ruled_out := self.ledger.ruled_out):
            return replace(timetable, ruled_out={datetime.fromisoformat(at): why for at, why in ruled_out.items()})
        return timetable
