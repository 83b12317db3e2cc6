import uuid
from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.utils import timezone

from orchestrator.access.models import Token
from orchestrator.config.fields import ListField
from orchestrator.config.models import DEFAULT_FOLDER_ID, Shareable
from orchestrator.text.words import pluralize
from robots.models.jobs import ACTIVE, Job

MAX_SLOTS = 200


def runtime_label(text: str) -> str:
    return text.strip().lower()


class Group(Shareable):
    class Meta:
        verbose_name = "robot group"

    def active_work(self) -> str:
        count = Job.objects.filter(status__in=ACTIVE, target_group=self.pk).count()
        return pluralize(count, "active job") if count else ""


class Robot(Shareable):
    enabled = models.BooleanField(default=True, help_text="Off, it finishes its jobs and gets no more.")
    groups = models.ManyToManyField(Group, blank=True, related_name="robots")
    slots = models.PositiveSmallIntegerField(
        default=1,
        validators=[MinValueValidator(1), MaxValueValidator(MAX_SLOTS)],
        help_text="How many jobs it runs at once. Keep it at 1 where jobs use the screen.",
    )
    runtimes = ListField(item=runtime_label, help_text="What it offers, with commas: unattended, sap.")

    uid = models.UUIDField(default=uuid.uuid4, editable=False, unique=True)
    is_local = models.BooleanField(default=False, editable=False)  # run by `up`, as the server's own user

    def save(self, **kwargs: Any) -> None:
        is_new = self._state.adding
        super().save(**kwargs)
        if is_new:
            RobotState.objects.create(robot=self)
        else:
            Job.objects.filter(robot=self).exclude(robot_name=self.name).update(robot_name=self.name)
            Job.objects.withdraw_offers(offered_to=self)

    def clean(self) -> None:
        super().clean()
        why = "The server's own robot can read the server's keys, so it"
        if self.is_local and self.folder_id != DEFAULT_FOLDER_ID:
            raise ValidationError({"folder": f"{why} stays in the Default folder."})
        if self.is_local and self.linked("shared_with"):
            raise ValidationError({"shared_with": f"{why} cannot be shared."})

    @property
    def is_built_in(self) -> bool:
        return self.is_local

    def active_work(self) -> str:
        jobs = Job.objects.filter(status__in=ACTIVE).values_list("robot", "target_robots")
        count = sum(self.pk in (robot, *targets) for robot, targets in jobs)
        return pluralize(count, "active job") if count else ""


class RobotToken(Token):
    prefix = "rob"

    robot = models.ForeignKey(Robot, models.CASCADE, related_name="tokens")

    folder_path = "robot__folder"

    def __str__(self) -> str:
        return f"token {self.pk} of robot {self.robot}"


class RobotState(models.Model):
    """What its worker last said. Apart from the robot, so that saving a form undoes none of it."""

    robot = models.OneToOneField(Robot, models.CASCADE, primary_key=True, related_name="state")
    token = models.ForeignKey(RobotToken, models.SET_NULL, null=True, related_name="+")
    instance = models.CharField(max_length=64, default="")
    host = models.CharField(max_length=255, default="")
    system = models.CharField(max_length=255, default="")
    version = models.CharField(max_length=50, default="")
    last_heartbeat = models.DateTimeField(null=True)
    is_connected = models.BooleanField(default=False)
    is_listening = models.BooleanField(default=False)
    is_leaving = models.BooleanField(default=False)
    missed_offer_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return f"state of robot {self.robot_id}"

    @property
    def is_online(self) -> bool:
        heard = self.last_heartbeat
        return self.is_connected and heard is not None and timezone.now() - heard < settings.LOST_AFTER
