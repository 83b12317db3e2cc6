"""How often a trigger has run, and when it last did."""

from datetime import datetime

from django.db import models

from triggers.engine.models import Trigger
from triggers.engine.state.part import StatePart


class TriggerTotals(StatePart):
    trigger = models.OneToOneField(Trigger, models.CASCADE, primary_key=True, related_name="totals")

    runs = models.PositiveBigIntegerField(default=0)  # Its jobs, or the items that it has added to a queue.
    last_run = models.DateTimeField(null=True)
    last_success = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return f"totals of trigger {self.trigger_id}"

    def count_runs(self, at: datetime, count: int = 1) -> None:
        self.runs += count
        self.last_run = at

    def uncount_run(self) -> None:
        """A job whose script never ran does not count toward `max_runs`."""
        self.runs = max(0, self.runs - 1)

    def record_success(self, at: datetime | None) -> None:
        self.last_success = at

    def reset(self) -> None:
        self.runs = 0
        self.last_run = None
