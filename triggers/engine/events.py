import re
import uuid
from typing import Any

from django.db import models
from django.db.models import Q
from django.urls import reverse

from orchestrator.access.caller import Caller
from orchestrator.access.models import Role
from orchestrator.db.blobs import Blob
from queues.models import Item
from robots.models import Job, Status

MAX_KEY = 300
REPLAY = "replay:"


class Outcome(models.TextChoices):
    STARTED = "started"
    QUEUED = "queued"
    WAITING = "waiting"
    SKIPPED = "skipped"
    FAILED = "failed"


class Event(models.Model):
    """Something that a source noticed, and what became of it."""

    trigger = models.ForeignKey("triggers.Trigger", models.SET_NULL, null=True, related_name="events", db_index=False)
    trigger_name = models.CharField("trigger", max_length=200)
    folder = models.ForeignKey("orchestrator.Folder", models.PROTECT, related_name="+")
    key = models.CharField(max_length=MAX_KEY)
    kind = models.CharField(max_length=20)
    at = models.DateTimeField(db_index=True)
    title = models.CharField(max_length=300, default="")  # a subject, file name or record, to find it by
    data = models.JSONField(default=dict)

    # It carries data, or is a firing that waits like data: no gate may drop it.
    is_durable = models.BooleanField(default=False)
    is_misfire = models.BooleanField(default=False)
    note = models.TextField(default="")  # what stays true of it whatever its outcome
    count = models.PositiveBigIntegerField(default=1)  # of missed firings, up to `until`
    until = models.DateTimeField(null=True)

    outcome = models.CharField(max_length=10, choices=Outcome)
    reason = models.TextField()
    due_at = models.DateTimeField(null=True)  # from when it wants a job; None if it wants none
    failed_attempts = models.PositiveSmallIntegerField(default=0)
    job = models.ForeignKey(Job, models.SET_NULL, null=True, related_name="events")  # its latest attempt
    item = models.ForeignKey(Item, models.SET_NULL, null=True, related_name="events")

    class Meta:
        indexes = [
            models.Index(fields=["trigger", "at", "id"], condition=Q(due_at__isnull=False), name="open_events"),
            models.Index(fields=["trigger", "-at"], name="events_by_trigger"),
            models.Index(fields=["trigger_name", "-at"], name="events_by_trigger_name"),
        ]
        constraints = [
            models.UniqueConstraint(fields=["trigger", "key"], name="event_happens_once"),
            models.CheckConstraint(
                condition=Q(outcome=Outcome.WAITING, due_at__isnull=False)
                | Q(outcome=Outcome.FAILED)
                | Q(outcome__in=[Outcome.STARTED, Outcome.QUEUED, Outcome.SKIPPED], due_at=None),
                name="only_waiting_and_failed_events_want_a_job",
            ),
        ]

    def __init__(self, *args: Any, is_on_time: bool = False, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # Of a new firing: the gates judge it at its own instant, not at the moment it is noticed.
        self.is_on_time = is_on_time

    def __str__(self) -> str:
        return f"Event {self.pk} of {self.trigger_name}"

    def get_absolute_url(self) -> str:
        return reverse("admin:triggers_event_change", args=[self.pk])

    @property
    def explanation(self) -> str:
        return f"{self.reason} {self.note}".strip()

    def settle(self, outcome: Outcome, reason: str) -> None:
        self.outcome, self.reason = outcome, reason
        self.due_at = self.due_at or self.at if outcome == Outcome.WAITING else None

    def share_files(self, files: models.Manager[Any]) -> None:
        """Those of another event or of an item. Their content is stored once."""
        EventFile.objects.bulk_create(
            EventFile(event=self, name=file.name, role=file.role, blob_id=file.blob_id) for file in files.order_by("pk")
        )

    def attempts(self, caller: Caller | None = None) -> list[Job]:
        """Oldest first. The trigger may have been in another folder for some."""
        jobs, job = [], self.job
        while job:
            jobs.append(job)
            job = job.previous
        return [job for job in reversed(jobs) if caller is None or caller.may(Role.VIEWER, job.folder_id)]


class EventFile(models.Model):
    event = models.ForeignKey(Event, models.CASCADE, related_name="files")
    name = models.TextField()
    role = models.CharField(max_length=20, default="")  # the key under which the script finds it, if not `files`
    blob = models.ForeignKey(Blob, models.PROTECT, related_name="+")

    folder_path = "event__folder"

    def __str__(self) -> str:
        return self.name


class PrunedKey(models.Model):
    """All that is left of an old event, so that the same thing still cannot happen twice."""

    trigger = models.ForeignKey("triggers.Trigger", models.CASCADE, related_name="+", db_index=False)
    key = models.CharField(max_length=MAX_KEY)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["trigger", "key"], name="pruned_key_is_unique")]

    def __str__(self) -> str:
        return self.key


def replay_key(key: str) -> str:
    return f"{REPLAY}{uuid.uuid4().hex}:{key}"


def original_key(key: str) -> str:
    return re.sub(f"^({REPLAY}[0-9a-f]+:)+", "", key)


def finished_its_data(path: str) -> Q:
    """For the event at `path`: its job has succeeded, or its item is stored."""
    return Q(**{f"{path}__job__status": Status.SUCCEEDED}) | Q(**{f"{path}__outcome": Outcome.QUEUED})
