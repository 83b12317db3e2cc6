from datetime import timedelta
from pathlib import Path

from django.core.exceptions import ValidationError
from django.db import models

from orchestrator.config.fields import DurationField, ListField
from triggers.engine.events import Event
from triggers.engine.models import AfterSuccess, Trigger
from triggers.polling.models import Polled

HAPPENINGS = ("created", "modified", "exists")
FIELDS = (
    *("path", "recursive", "include", "exclude", "when", "stable_for", "allow_empty", "poll_every", "sequential"),
    *("duplicates", "alert_duplicates", "alert_no_data_after", "copy", "after", "move_to"),
)


def happening(text: str) -> str:
    if (word := text.strip().lower()) not in HAPPENINGS:
        raise ValidationError(f"{text.strip()!r} is not one of {', '.join(HAPPENINGS)}.")
    return word


def when_created() -> list[str]:
    return ["created"]


def validate_absolute(path: str) -> None:
    if not Path(path).is_absolute():
        raise ValidationError("Give the whole path, as the server sees it.")


class FileTrigger(Trigger, Polled):
    path = models.CharField(
        max_length=1000, validators=[validate_absolute], help_text="A folder on the server, or a mounted share."
    )
    recursive = models.BooleanField("with subfolders", default=False)
    include = ListField(help_text="Masks with commas: *.pdf, invoice-*.xlsx. Empty is all.")
    exclude = ListField(help_text="Lock files and half-downloaded files are always left out.")
    when = ListField(
        item=happening,
        default=when_created,
        blank=False,
        help_text="created, modified, or exists (any file that is there, old ones too). Or several, with commas.",
    )
    stable_for = DurationField(
        default=timedelta(seconds=5), shortest="0s", help_text="How long its size and time must hold still."
    )
    allow_empty = models.BooleanField(default=False, help_text="Off, an empty file is taken to be still on its way.")
    poll_every = DurationField(default=timedelta(seconds=5), longest="24h")
    sequential = models.BooleanField(default=False, help_text="One job at a time, for the oldest file first.")
    duplicates = models.CharField(
        max_length=4,
        choices=[("run", "Run it"), ("skip", "Skip it")],
        default="run",
        help_text="A file with the content of an earlier one.",
    )
    alert_duplicates = models.BooleanField(default=False)
    alert_no_data_after = DurationField(
        null=True, blank=True, help_text="Alert when no file has come for this long: 1d."
    )
    copy = models.BooleanField(default=True, help_text="Store the file and hand it to the robot. Up to 100 MB.")
    after = models.CharField(
        "afterwards",
        max_length=6,
        choices=AfterSuccess,
        default=AfterSuccess.LEAVE,
        help_text="Once its job has succeeded.",
    )
    move_to = models.CharField(
        max_length=1000, blank=True, validators=[validate_absolute], help_text="A folder outside the watched one."
    )

    sections = {"file": FIELDS}
    administrators_only = ("path", "move_to")
    carries_data = True
    poller = "triggers.file.watching.poll"
    backs_off = False

    class Meta:
        verbose_name = "trigger"

    def clean(self) -> None:
        super().clean()
        self.path = str(Path(self.path))
        if self.after == AfterSuccess.MOVE and not self.move_to:
            raise ValidationError({"move_to": "Say where to move the files."})
        if self.move_to:
            watched, target = Path(self.path).resolve(), Path(self.move_to).resolve()
            if target == watched or (self.recursive and target.is_relative_to(watched)):
                raise ValidationError({"move_to": "It must lie outside what is watched."})
        if self.to_queue_id and not self.copy and self.after != AfterSuccess.LEAVE:
            raise ValidationError({"copy": "Without a copy, the file would be gone before its item is worked on."})


class WatchedFolder(models.Model):
    trigger = models.OneToOneField(FileTrigger, models.CASCADE, primary_key=True, related_name="watched")
    path = models.CharField(max_length=1000)
    is_recursive = models.BooleanField()
    # What was there before this is old. None once it has been listed.
    baseline_from = models.DateTimeField(null=True)
    baseline_is_for_subfolders = models.BooleanField(default=False)
    mount_point = models.TextField(default="")
    submounts = models.JSONField(default=list)
    # Subfolders that could not be listed for the baseline, each with the time that it is for.
    unlisted = models.JSONField(default=dict)
    root_id = models.CharField(max_length=50, default="")
    last_data_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.path


class WatchedFile(models.Model):
    """A version is a file's size and time of modification."""

    folder = models.ForeignKey(WatchedFolder, models.CASCADE, related_name="files")
    path = models.TextField()
    seen = models.CharField(max_length=50)  # the version at the last scan
    seen_since = models.DateTimeField()
    settled = models.CharField(max_length=50, default="")  # the last version that held still
    fired = models.CharField(max_length=50, default="")
    firings = models.PositiveIntegerField(default=0)
    # Missing since the folder itself was replaced, as an unmounted share may look.
    is_away = models.BooleanField(default=False)
    event = models.ForeignKey(Event, models.SET_NULL, null=True, related_name="+")  # until it has been moved or deleted

    def __str__(self) -> str:
        return self.path


class SeenContent(models.Model):
    trigger = models.ForeignKey(FileTrigger, models.CASCADE, related_name="contents", db_index=False)
    sha256 = models.CharField(max_length=64)
    name = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["trigger", "sha256"], name="content_is_seen_first_once")]

    def __str__(self) -> str:
        return self.name
