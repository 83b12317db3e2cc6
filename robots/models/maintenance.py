from datetime import datetime
from typing import Any

from django.core.exceptions import ValidationError
from django.db import models
from django.db.models import Q
from django.utils import timezone

from orchestrator.config.fields import DateTimeField, ListField, NameField
from orchestrator.config.models import InFolder
from orchestrator.times.notation import format_datetime
from robots.models.jobs import Job
from robots.models.robots import Group, Robot


class RunningJobs(models.TextChoices):
    FINISH = "finish", "Let them finish"
    STOP = "stop", "Ask them to stop"
    INTERRUPT = "interrupt", "Interrupt them"


class MaintenanceScope(InFolder):
    """What maintenance holds. With no robots, group or tags, it is the whole server."""

    robots = models.ManyToManyField(Robot, blank=True, related_name="+", help_text="Hold these robots.")
    group = models.ForeignKey(
        Group, models.PROTECT, null=True, blank=True, related_name="+", help_text="Or the robots of this group."
    )
    tags = ListField(help_text="Or every process with one of these tags. With none of the three: the whole server.")
    running_jobs = models.CharField(
        max_length=10, choices=RunningJobs, default=RunningJobs.FINISH, help_text="When it begins."
    )

    # Only an administrator's maintenance reaches into other folders.
    is_trusted = models.BooleanField(default=False, editable=False)

    alternatives = (("robots", "group", "tags"),)

    class Meta:
        abstract = True

    @property
    def names_nothing(self) -> bool:
        """With no robots, group or tags, the maintenance is for the whole server."""
        return not any(map(self.has, self.alternatives[0]))


class MaintenancePeriodQuerySet(models.QuerySet["MaintenancePeriod"]):
    def in_force(self, at: datetime) -> "MaintenancePeriodQuerySet":
        return self.filter(Q(ends_at=None) | Q(ends_at__gt=at), starts_at__lte=at, is_released=False)

    def on_whole_server(self, at: datetime) -> "MaintenancePeriodQuerySet":
        return self.in_force(at).filter(is_whole_server=True)


class MaintenancePeriod(MaintenanceScope):
    """One period of maintenance: switched on by hand, or a firing of a maintenance entry."""

    name = NameField("reason", help_text="Shown to everybody whose work waits: SAP is being upgraded.")
    starts_at = models.DateTimeField("from", default=timezone.now, editable=False)
    ends_at = DateTimeField(
        "until", null=True, blank=True, help_text="2027-01-05 14:00. Empty is until it is ended by hand."
    )
    origin = models.CharField(max_length=40, default="", editable=False)
    is_released = models.BooleanField(default=False, editable=False)
    # Stored, or deleting the last robot that it names would widen it to the whole server.
    is_whole_server = models.BooleanField(default=False, editable=False)
    group = models.ForeignKey(
        Group, models.SET_NULL, null=True, blank=True, related_name="+", help_text="Or the robots of this group."
    )

    objects = MaintenancePeriodQuerySet.as_manager()
    protects_references = False

    class Meta:
        verbose_name = "maintenance period"
        indexes = [models.Index(fields=["ends_at"], name="holds_by_end")]
        constraints = [
            models.UniqueConstraint(fields=["origin", "starts_at"], condition=~Q(origin=""), name="hold_begins_once")
        ]

    def save(self, **kwargs: Any) -> None:
        super().save(**kwargs)
        Job.objects.withdraw_offers()

    def clean(self) -> None:
        super().clean()
        if self.ends_at and self.ends_at <= self.starts_at:
            raise ValidationError({"ends_at": "This time has passed."})
        self.is_whole_server = self.names_nothing

    @property
    def is_in_force(self) -> bool:
        now = timezone.now()
        return not self.is_released and self.starts_at <= now and (self.ends_at is None or now < self.ends_at)

    @property
    def notice(self) -> str:
        zone = timezone.get_default_timezone()
        until = f" until {format_datetime(self.ends_at, zone)} ({zone})" if self.ends_at else ""
        return f"Maintenance{until}: {self.name}."

    def release(self) -> None:
        self.is_released, self.ends_at = True, min(self.ends_at or timezone.now(), timezone.now())
        self.save(update_fields=["is_released", "ends_at"])

    def covers_job(self, job: Job) -> bool:
        """On whichever robot."""
        reaches = self.is_trusted or job.folder_id == self.folder_id
        return self.is_whole_server or (reaches and not set(self.tags).isdisjoint(job.tags))

    def covers_robot(self, robot: Robot, groups: set[int], job: Job | None = None) -> bool:
        if self.is_whole_server:
            return True
        reaches = self.is_trusted or self.folder_id in {robot.folder_id, job and job.folder_id}
        return reaches and (self.group_id in groups or robot in self.linked("robots"))
