from collections.abc import Collection, Iterator
from datetime import datetime

from django.core.exceptions import ValidationError
from django.db import models
from django.utils import timezone

from orchestrator.config.fields import DurationField
from robots.models import MaintenancePeriod, MaintenanceScope
from triggers.calendars.models import WithOpeningHours
from triggers.schedule.fields import RULE_FIELDS, Scheduled
from triggers.schedule.timetable import TOLERANCE


class Maintenance(MaintenanceScope, WithOpeningHours, Scheduled):
    """A schedule that fires holds in place of jobs."""

    enabled = models.BooleanField(default=True)
    duration = DurationField(null=True, blank=True, longest="366d", help_text="How long each period lasts: 2h.")

    sections = {"schedule": RULE_FIELDS}

    class Meta:
        verbose_name = "maintenance entry"
        verbose_name_plural = "maintenance"

    @property
    def origin(self) -> str:
        return f"maintenance:{self.pk}"

    def build_period(self, starts_at: datetime, ends_at: datetime | None) -> MaintenancePeriod:
        """Unsaved."""
        scope = {
            name: getattr(self, name)
            for name in ("name", "folder_id", "group_id", "tags", "running_jobs", "is_trusted")
        }
        hold = MaintenancePeriod(origin=self.origin, starts_at=starts_at, ends_at=ends_at, **scope)
        hold.pending_links["robots"] = self.linked("robots")
        hold.is_whole_server = not (hold.pending_links["robots"] or self.group_id or self.tags)
        return hold

    def superseded_by(self, given: Collection[str]) -> Iterator[str]:
        yield from super().superseded_by(given)
        yield from self.rule_superseded_by(given)

    def clean(self) -> None:
        if self.starts_at is None and self.once:  # "From 13:00 for two hours" also holds if saved at 13:30.
            self.starts_at = min(self.once, timezone.now().replace(microsecond=0))
        super().clean()
        self.clean_rule()
        if not self.duration and not self.continuous:
            raise ValidationError({"duration": "Say how long it lasts."})
        self.check_lies_ahead(self.stored(), lasts=self.duration or TOLERANCE)
