"""What changes as a trigger runs. Apart from the trigger, so that saving a form undoes none of it."""

from datetime import tzinfo
from typing import TYPE_CHECKING

from django.db import models
from django.utils import timezone

from orchestrator.times.notation import format_datetime

if TYPE_CHECKING:
    from triggers.engine.models import Trigger


class TriggerState(models.Model):
    trigger = models.OneToOneField("triggers.Trigger", models.CASCADE, primary_key=True, related_name="state")

    # Its course.
    signature = models.CharField(max_length=64, default="")  # of what it was planned from; empty while it rests
    next_due = models.DateTimeField(null=True, db_index=True)
    moved_to = models.DateTimeField(null=True)  # set by hand, until it has fired
    moved_from = models.DateTimeField(null=True)  # the firing that it replaces
    fired_through = models.DateTimeField(null=True)
    ledger = models.JSONField(default=dict)  # see `triggers.schedule.occurrences`
    generation = models.PositiveIntegerField(default=0)  # of its keys; Reset begins a new one
    is_exhausted = models.BooleanField(default=False)
    was_enabled = models.BooleanField(default=False)
    awake_since = models.DateTimeField(null=True)
    runs = models.PositiveBigIntegerField(default=0)
    last_run = models.DateTimeField(null=True)
    last_success = models.DateTimeField(null=True)

    # Its troubles.
    failure = models.TextField(default="")  # why it has stopped itself
    last_error = models.TextField(default="")
    put_off_until = models.DateTimeField(null=True)  # after its own code has raised
    failed_attempts = models.PositiveSmallIntegerField(default=0)  # which one firing takes over from the last
    failed_events = models.PositiveSmallIntegerField(default=0)
    failed_jobs = models.PositiveIntegerField(default=0)
    job_error = models.CharField(max_length=64, default="")  # a digest of what those jobs failed with
    jobs_in_vain = models.PositiveIntegerField(default=0)
    back_off_until = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return f"state of trigger {self.trigger_id}"

    @classmethod
    def lock(cls, trigger: "Trigger") -> "TriggerState":
        """Until the transaction ends. Also makes it the trigger's `state`."""
        state, _ = cls.objects.select_for_update().get_or_create(trigger_id=trigger.pk)
        trigger._state.fields_cache["state"] = state
        return state

    @property
    def is_backing_off(self) -> bool:
        return self.back_off_until is not None and self.back_off_until > timezone.now()


class Pause(models.Model):
    """A time in which a trigger was paused or had failed. It has no events, so this is what Explain goes by."""

    trigger = models.ForeignKey("triggers.Trigger", models.CASCADE, related_name="pauses")
    started_at = models.DateTimeField(default=timezone.now)
    ended_at = models.DateTimeField(null=True)
    until = models.DateTimeField(null=True, db_index=True)
    by = models.CharField(max_length=200, default="")  # empty if it failed
    reason = models.TextField(default="")

    def __str__(self) -> str:
        return f"rest of trigger {self.trigger_id}"

    def in_words(self, zone: tzinfo) -> str:
        what = f"was paused by {self.by}" if self.by else "failed"
        end = f", until {format_datetime(end_time, zone)}" if (end_time := self.ended_at or self.until) else ""
        why = f": {self.reason}" if self.reason else "."
        return f"The trigger {what} at {format_datetime(self.started_at, zone)}{end}{why}"
