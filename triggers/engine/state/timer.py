"""When the scheduler next evaluates a trigger."""

from datetime import datetime, timedelta
from typing import TypeVar

from django.db import models
from django.utils import timezone

from triggers.engine.models import Trigger
from triggers.engine.state.part import StatePart
from worker.backoff import back_off

T = TypeVar("T", bound=Trigger)

FIRST_BACK_OFF = timedelta(seconds=1)
MAX_BACK_OFF = timedelta(minutes=5)


class TriggerTimer(StatePart):
    trigger = models.OneToOneField(Trigger, models.CASCADE, primary_key=True, related_name="timer")

    # For a `ClockSource` this is its next firing. For other kinds it is only a time to evaluate the trigger again.
    next_due = models.DateTimeField(null=True, db_index=True)
    # A digest of the settings that `next_due` was computed from. It is empty while the trigger is inactive.
    signature = models.CharField(max_length=64, default="")
    is_exhausted = models.BooleanField(default=False)  # Its source has nothing more to do.
    was_enabled = models.BooleanField(default=False)  # As of the last save, to notice when that changes.
    active_since = models.DateTimeField(null=True)
    jobs_without_progress = models.PositiveIntegerField(default=0)
    back_off_until = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return f"timer of trigger {self.trigger_id}"

    @property
    def is_backing_off(self) -> bool:
        return self.back_off_until is not None and self.back_off_until > timezone.now()

    def set_due(self, at: datetime | None) -> None:
        self.next_due = at

    def set_exhausted(self, is_exhausted: bool) -> None:
        self.is_exhausted = is_exhausted

    def set_signature(self, signature: str) -> None:
        self.signature = signature
        self.is_exhausted = False

    def forget_signature(self) -> None:
        """Makes the next reschedule plan again, though no setting has changed."""
        self.signature = ""

    def stop(self) -> None:
        self.signature = ""
        self.next_due = None

    def remember_enabled(self, enabled: bool) -> None:
        self.was_enabled = enabled

    def activate(self, now: datetime) -> None:
        self.active_since = now
        self.jobs_without_progress = 0
        self.back_off_until = None

    def end_back_off(self, now: datetime) -> None:
        self.next_due = now
        self.back_off_until = None

    def schedule_after_job(self, now: datetime, *, made_progress: bool) -> None:
        """Waits longer after each job that made no progress, so that a broken script does not run in a tight loop."""
        if made_progress:
            self.jobs_without_progress = 0
            self.back_off_until = now
        else:
            self.jobs_without_progress += 1
            self.back_off_until = now + back_off(self.jobs_without_progress, FIRST_BACK_OFF, MAX_BACK_OFF)
        self.next_due = self.back_off_until


def make_due(triggers: models.QuerySet[T], *, skip_locked: bool) -> bool:
    """Makes the enabled ones due now, and returns whether there were any. It needs a transaction."""
    timers = TriggerTimer.objects.filter(trigger__in=triggers.filter(enabled=True).values("pk"))
    locked = timers.select_for_update(skip_locked=skip_locked).values("pk")
    return bool(TriggerTimer.objects.filter(pk__in=locked).update(next_due=timezone.now()))
