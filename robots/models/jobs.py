import hashlib
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from orchestrator.config.fields import PriorityField
from orchestrator.db.blobs import Blob
from orchestrator.vault.fields import SecretField

MAX_ARGUMENTS = 30_000  # Windows takes 32,767 characters in a variable.


class Status(models.TextChoices):
    PENDING = "pending"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    STOPPED = "stopped"
    INTERRUPTED = "interrupted"
    EXPIRED = "expired"
    CANCELLED = "cancelled"
    LOST = "lost"


ACTIVE = (Status.PENDING, Status.RUNNING)


class JobManager(models.Manager["Job"]):
    def withdraw_offers(self, **which: Any) -> None:
        """A claim trusts its offer, so what the offer rested on must not change under it."""
        self.filter(status=Status.PENDING, offered_at__isnull=False, **which).update(offered_to=None, offered_at=None)

    def move_pending(self, job: "Job", **placement: Any) -> None:
        for name, value in placement.items():
            setattr(job, name, value)
        job.set_placement_key()
        self.filter(pk=job.pk, status=Status.PENDING).update(
            placement_key=job.placement_key, offered_to=None, offered_at=None, **placement
        )


class ProcessSettings(models.Model):
    """What a job copies from its process, by field name. A new setting needs a field here and one on Process."""

    arguments = models.TextField(default="")
    retries = models.PositiveSmallIntegerField(default=0)
    safe_to_repeat = models.BooleanField(default=False)
    silent_after = models.DurationField(null=True)
    tags = models.JSONField(default=list)
    blocking = models.BooleanField(default=False)
    is_trusted = models.BooleanField(default=False)

    class Meta:
        abstract = True

    @classmethod
    def values_of(cls, holder: models.Model) -> dict[str, object]:
        """The values that `holder` has for the fields of this class."""
        return {field.attname: getattr(holder, field.attname) for field in cls._meta.fields}


class JobSettings(ProcessSettings):
    """All that a job is given when it is created. A repeat of the job inherits every field of this class."""

    # Where it comes from. The origin is the key of its trigger, such as "trigger:7", or empty for a manual job.
    folder = models.ForeignKey("orchestrator.Folder", models.PROTECT, related_name="+")
    origin = models.CharField(max_length=40, default="")
    origin_name = models.CharField("trigger", max_length=200, default="")
    requested_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+")
    requester_name = models.CharField(max_length=200, default="")
    is_test = models.BooleanField(default=False)

    # What it runs, as it was when the job was created.
    process = models.ForeignKey("robots.Process", models.SET_NULL, null=True, related_name="+")
    process_name = models.CharField("process", max_length=200)
    process_spec = models.JSONField()
    credential = models.ForeignKey("robots.Asset", models.SET_NULL, null=True, related_name="+")
    version = models.CharField(max_length=64, default="")  # For git, the robot reports it with the result.

    # Where and when it may run. `Trigger.build_job` sets these.
    priority = PriorityField()
    target_robots = models.JSONField(default=list)
    target_group = models.BigIntegerField(null=True)
    runtime = models.CharField(max_length=100, default="")
    origin_cap = models.PositiveIntegerField(default=0)
    follows_hours = models.BooleanField(default=False)
    stop_at = models.DateTimeField(null=True)
    interrupt_at = models.DateTimeField(null=True)

    class Meta:
        abstract = True


class Job(JobSettings):
    idempotency_key = models.CharField(max_length=64, null=True, unique=True)  # noqa: DJ001
    previous = models.ForeignKey("self", models.SET_NULL, null=True, related_name="successors")
    repeats = models.PositiveSmallIntegerField(default=0)  # How often its script has run before.
    placement_key = models.CharField(max_length=16)
    expire_at = models.DateTimeField(null=True)

    # How it goes.
    status = models.CharField(max_length=12, choices=Status, default=Status.PENDING)
    reason = models.TextField(default="")
    offered_to = models.ForeignKey("robots.Robot", models.SET_NULL, null=True, related_name="+")
    offered_at = models.DateTimeField(null=True)
    offered_to_group = models.BooleanField(default=False)
    robot = models.ForeignKey("robots.Robot", models.SET_NULL, null=True, related_name="+")
    robot_name = models.CharField("robot", max_length=200, default="")
    nonce_digest = models.CharField(max_length=64, default="")
    created_at = models.DateTimeField("created", default=timezone.now, db_index=True)
    started_at = models.DateTimeField("started", null=True)
    finished_at = models.DateTimeField("finished", null=True)
    heard_at = models.DateTimeField(null=True)  # from its robot
    active_at = models.DateTimeField(null=True)  # from its script
    stop_requested_at = models.DateTimeField(null=True)
    interrupt_requested_at = models.DateTimeField(null=True)
    former_secrets = SecretField(default="", editable=False)  # to mask, though their assets have changed since

    # How it ended.
    exit_code = models.BigIntegerField(null=True)
    could_not_start = models.BooleanField(default=False)
    last_lines = models.TextField(default="")
    output = models.JSONField(null=True)

    objects = JobManager()
    owner_path = "requested_by"

    class Meta:
        indexes = [
            models.Index(fields=["status", "-priority", "id"], name="jobs_in_turn"),
            models.Index(fields=["origin", "-id"], name="jobs_by_origin"),
            models.Index(fields=["origin_name", "-id"], name="jobs_by_origin_name"),
        ]
        constraints = [
            models.CheckConstraint(
                condition=Q(status__in=ACTIVE, finished_at=None) | ~Q(status__in=ACTIVE) & Q(finished_at__isnull=False),
                name="job_has_an_end_unless_active",
            ),
            models.CheckConstraint(
                condition=~Q(status=Status.PENDING) | Q(started_at=None, nonce_digest=""),
                name="claimed_job_is_never_pending_again",
            ),
        ]

    def __str__(self) -> str:
        return f"Job {self.pk}: {self.process_name}"

    def get_absolute_url(self) -> str:
        return reverse("admin:robots_job_change", args=[self.pk])

    @property
    def is_active(self) -> bool:
        return self.status in ACTIVE

    @property
    def ended_cleanly(self) -> bool:
        """The script exited with 0. If it was asked to stop, it may have left work: see `finished_its_data`."""
        return self.status in {Status.SUCCEEDED, Status.STOPPED}

    @property
    def is_expired_repeat(self) -> bool:
        """It never started, so the result that counts is that of the job that it was to repeat."""
        return self.status == Status.EXPIRED and bool(self.repeats) and self.previous_id is not None

    @property
    def last_line(self) -> str:
        return self.last_lines.rpartition("\n")[2]

    @property
    def cause(self) -> str:
        """For a list, where an exit code alone would send the reader to the log."""
        return f"{self.reason} {self.last_line}".strip() if self.status == Status.FAILED else self.reason

    @property
    def duration(self) -> timedelta | None:
        return (self.finished_at or timezone.now()) - self.started_at if self.started_at else None

    @property
    def start_by(self) -> datetime | None:
        return min(filter(None, [self.expire_at, self.stop_at, self.interrupt_at]), default=None)

    def build_repeat(self) -> "Job":
        """Returns an unsaved job with the same settings, which may stay pending as long as this one could."""
        repeat = Job(previous=self, repeats=self.repeats + 1, **JobSettings.values_of(self))
        if self.expire_at:
            repeat.expire_at = repeat.created_at + (self.expire_at - self.created_at)
        repeat.set_placement_key()
        return repeat

    def assign(self, robot: Any) -> None:
        self.robot_id, self.robot_name = robot.pk, robot.name

    def set_placement_key(self) -> None:
        """Jobs of one lane fit the same robots, so when one must wait the dispatcher can pass them all."""
        placement = [self.folder_id, self.robot_id, self.target_robots, self.target_group, self.runtime]
        needs = [self.tags, self.blocking, self.is_trusted]
        self.placement_key = hashlib.sha256(repr([placement, needs]).encode()).hexdigest()[:16]


class LogChunk(models.Model):
    """The output from `start` to `end`, counted in bytes before secrets were masked."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="log_chunks", db_index=False)
    start = models.BigIntegerField()
    end = models.BigIntegerField()
    content = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["job", "start"], name="output_is_stored_once")]

    def __str__(self) -> str:
        return f"output of job {self.job_id} from {self.start}"


class Attachment(models.Model):
    job = models.ForeignKey(Job, models.CASCADE, related_name="attachments", db_index=False)
    name = models.CharField(max_length=255)
    blob = models.ForeignKey(Blob, models.CASCADE, related_name="+")

    folder_path = "job__folder"
    owner_path = "job__requested_by"

    class Meta:
        constraints = [models.UniqueConstraint(fields=["job", "name"], name="attachment_name_is_unique")]

    def __str__(self) -> str:
        return self.name
