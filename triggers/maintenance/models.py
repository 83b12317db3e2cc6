from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from typing import Any, Self

from django.core.exceptions import ValidationError
from django.db import models
from django.utils import timezone

from orchestrator.config.fields import DurationField
from orchestrator.notation import format_duration
from robots.models import Hold, Scope
from triggers.calendars.models import Timed
from triggers.schedule.fields import RULE_FIELDS, Scheduled
from triggers.schedule.timetable import TOLERANCE


class Maintenance(Scope, Timed, Scheduled):
    """A schedule that fires holds in place of jobs."""

    enabled = models.BooleanField(default=True)
    duration = DurationField(null=True, blank=True, longest="366d", help_text="How long each period lasts: 2h.")

    sections = {"schedule": RULE_FIELDS}
    run_time_fields = ("rule", "status", "next_run")

    class Meta:
        verbose_name = "maintenance entry"
        verbose_name_plural = "maintenance"

    @property
    def origin(self) -> str:
        return f"maintenance:{self.pk}"

    def hold_for(self, starts_at: datetime, ends_at: datetime | None) -> Hold:
        """Unsaved."""
        scope = {
            name: getattr(self, name)
            for name in ("name", "folder_id", "group_id", "tags", "running_jobs", "is_trusted")
        }
        hold = Hold(origin=self.origin, starts_at=starts_at, ends_at=ends_at, **scope)
        hold.links["robots"] = self.linked("robots")
        hold.is_whole_server = not (hold.links["robots"] or self.group_id or self.tags)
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

    def after_change(self) -> None:
        from triggers.maintenance import periods

        periods.follow_edit(self)

    def delete(self, *args: Any, **kwargs: Any) -> tuple[int, dict[str, int]]:
        self.enabled = False
        self.after_change()
        return super().delete(*args, **kwargs)

    def why_permanent(self) -> str:
        return (
            "an administrator set it up for all folders" if self.is_trusted and not self.edited_by_administrator else ""
        )

    @classmethod
    def run_time_state(cls, objects: Sequence[Self]) -> list[dict[str, Any]]:
        now = timezone.now()
        in_force = set(Hold.objects.in_force(now).values_list("origin", flat=True))
        states = []
        for entry in objects:
            next_run = next(entry.timetable.job_times(now), None) if entry.timetable and entry.enabled else None
            status = "running" if entry.origin in in_force else "idle" if next_run else "completed"
            rule = entry.in_words() + (f", for {format_duration(entry.duration)}" if entry.timetable else "")
            states.append({"rule": rule, "status": status if entry.enabled else "paused", "next_run": next_run})
        return states
