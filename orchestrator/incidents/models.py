"""The models for alerts, the channels that receive them, and their deliveries."""

from django.core.exceptions import ValidationError
from django.db import models
from django.db.models import Q
from django.utils import timezone

from orchestrator.config.models import InFolder
from orchestrator.vault.fields import SecretField


def validate_channel_url(url: str) -> None:
    import apprise  # It is slow to import, and most processes never need it.

    if apprise.Apprise.instantiate(url) is None:
        raise ValidationError("This is not an Apprise URL, such as mailtos://user:password@example.com.")


class Channel(InFolder):
    """A destination for alerts, such as a mail address or a chat room."""

    url = SecretField(
        "URL",
        validators=[validate_channel_url],
        help_text="An Apprise URL: mailtos://user:password@example.com?to=ops@example.com, slack://..., "
        "workflows://... for Teams, or jsons://example.com/path for a webhook.",
    )
    by_default = models.BooleanField(
        default=True,
        help_text="The channel gets all alerts of its folder, except those of triggers that name their own channels.",
    )

    # Some Apprise URLs can reach files and programs on the server.
    administrators_only = ("url",)

    class Meta:
        verbose_name = "alert channel"


class Alert(models.Model):
    """The record of one incident. It is open until `ended_at` is set."""

    key = models.CharField(max_length=200)
    folder = models.ForeignKey("orchestrator.Folder", models.CASCADE, related_name="+")
    title = models.TextField()
    detail = models.TextField()
    link = models.TextField()
    started_at = models.DateTimeField("started", default=timezone.now)
    ended_at = models.DateTimeField("ended", null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["key"], condition=Q(ended_at=None), name="one_open_alert_per_key")
        ]

    def __str__(self) -> str:
        return self.title


class Delivery(models.Model):
    """One message about an alert to one channel."""

    alert = models.ForeignKey(Alert, models.CASCADE, related_name="deliveries")
    channel = models.ForeignKey(Channel, models.CASCADE, related_name="deliveries")
    # If this is true, the message says that the incident has ended.
    is_resolution = models.BooleanField(default=False)
    attempts = models.PositiveSmallIntegerField(default=0)
    # This is None after the message is sent, or after the server has given up.
    due_at = models.DateTimeField(null=True, default=timezone.now)
    sent_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [models.Index(fields=["channel", "id"], condition=Q(due_at__isnull=False), name="unsent_alerts")]

    def __str__(self) -> str:
        return f"{self.alert} to {self.channel}"
