"""A maintenance entry, which plans maintenance periods on a schedule."""

from collections.abc import Collection, Iterator
from datetime import datetime

from django.core.exceptions import ValidationError
from django.db import models
from django.utils import timezone

from orchestrator.config.fields import DurationField
from robots.models import MaintenancePeriod, MaintenanceScope
from triggers.calendars.models import WithOpeningHours
from triggers.schedule.fields import RULE_FIELDS, Scheduled
from triggers.schedule.timetable import MAX_LATENESS
from triggers.schedule.validation import validate_has_future_firing, validate_rule


class Maintenance(MaintenanceScope, WithOpeningHours, Scheduled):
    """Each firing of its schedule begins a maintenance period, where a trigger's would start a job."""

    enabled = models.BooleanField(default=True)
    duration = DurationField(null=True, blank=True, longest="366d", help_text="How long each period lasts, such as 2h.")

    sections = {"schedule": RULE_FIELDS}

    class Meta:
        verbose_name = "maintenance entry"
        verbose_name_plural = "maintenance"

    @property
    def origin(self) -> str:
        return f"maintenance:{self.pk}"

    def build_period(self, starts_at: datetime, ends_at: datetime | None) -> MaintenancePeriod:
        """Returns an unsaved period. Its robots are in `pending_links`, and must be set after it is saved."""
        robots = self.linked("robots")
        period = MaintenancePeriod(
            origin=self.origin,
            starts_at=starts_at,
            ends_at=ends_at,
            name=self.name,
            folder_id=self.folder_id,
            group_id=self.group_id,
            tags=self.tags,
            running_jobs=self.running_jobs,
            is_trusted=self.is_trusted,
            is_whole_server=not (robots or self.group_id or self.tags),
        )
        period.pending_links["robots"] = robots
        return period

    def superseded_by(self, field_names: Collection[str]) -> Iterator[str]:
        yield from super().superseded_by(field_names)
        yield from self.superseded_rule_fields(field_names)

    def clean(self) -> None:
        if self.starts_at is None and self.once:
            # "From 13:00 for two hours" must also take effect if it is saved at 13:30.
            self.starts_at = min(self.once, timezone.now().replace(microsecond=0))
        super().clean()
        validate_rule(self)
        if not self.duration and not self.continuous:
            raise ValidationError({"duration": "Give the duration of each maintenance period, such as 2h."})
        validate_has_future_firing(self, self.stored(), max_age=self.duration or MAX_LATENESS)
