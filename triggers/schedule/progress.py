"""How far a schedule has got. This module alone changes that part of a trigger's state."""

from dataclasses import asdict
from datetime import datetime

from django.db import models

from triggers.engine.models import Trigger
from triggers.engine.state.part import StatePart
from triggers.schedule.occurrences import FiredOccurrences


class ScheduleProgress(StatePart):
    # It belongs to the trigger and not to its schedule, so that it survives a change to another kind and back.
    trigger = models.OneToOneField(Trigger, models.CASCADE, primary_key=True, related_name="progress")

    fired_through = models.DateTimeField(null=True)  # Every firing up to this instant has its event.
    moved_to = models.DateTimeField(null=True)  # The time given with Set next run, until it has fired.
    moved_from = models.DateTimeField(null=True)  # The firing that this time replaces.
    occurrences = models.JSONField(default=dict)  # A `FiredOccurrences`, or empty.
    generation = models.PositiveIntegerField(default=0)  # It is part of each event's key.

    def __str__(self) -> str:
        return f"progress of trigger {self.trigger_id}"

    def advance_to(self, instant: datetime) -> None:
        self.fired_through = instant

    def set_moved_to(self, at: datetime | None) -> None:
        self.moved_to = at

    def set_moved_from(self, firing: datetime | None) -> None:
        self.moved_from = firing

    def store_occurrences(self, occurrences: FiredOccurrences) -> None:
        self.occurrences = {} if occurrences.is_empty else asdict(occurrences)

    def start_new_generation(self) -> None:
        """Gives future events new keys, so that a firing of the past can happen again."""
        self.generation += 1
        self.occurrences = {}
