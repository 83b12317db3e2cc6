"""The settings of a file trigger, and what it remembers about its directory between scans."""

from datetime import timedelta
from pathlib import Path

from django.core.exceptions import ValidationError
from django.db import models

from orchestrator.config.fields import DurationField, ListField
from triggers.engine.events import Event
from triggers.engine.models import AfterSuccess, Trigger
from triggers.file.listing import path_to_text
from triggers.polling.models import Polled

EVENT_TYPES = ("created", "modified", "exists")


def parse_event_type(text: str) -> str:
    event_type = text.strip().lower()
    if event_type not in EVENT_TYPES:
        raise ValidationError(f"{text.strip()!r} is not one of {', '.join(EVENT_TYPES)}.")
    return event_type


def when_created() -> list[str]:
    """The default of `FileTrigger.when`."""
    return ["created"]


def validate_absolute(path: str) -> None:
    if not Path(path).is_absolute():
        raise ValidationError("Give an absolute path, as the server sees it.")


class FileTrigger(Trigger, Polled):
    path = models.CharField(
        max_length=1000, validators=[validate_absolute], help_text="A directory on the server, or a mounted share."
    )
    recursive = models.BooleanField("with subdirectories", default=False)
    include = ListField(
        help_text="Patterns, separated by commas, such as *.pdf, invoice-*.xlsx. Leave it empty for all files."
    )
    exclude = ListField(help_text="Lock files and unfinished downloads are ignored without being listed here.")
    when = ListField(
        item=parse_event_type,
        default=when_created,
        blank=False,
        help_text="One or more of created, modified and exists. The last also fires for files that are already there.",
    )
    stable_for = DurationField(
        default=timedelta(seconds=5),
        shortest="0s",
        help_text="A file is picked up when its size and modification time have not changed for this long.",
    )
    allow_empty = models.BooleanField(
        default=False, help_text="If this is off, an empty file is treated as still being written."
    )
    poll_every = DurationField(default=timedelta(seconds=5), longest="24h")
    sequential = models.BooleanField(default=False, help_text="Run one job at a time, starting with the oldest file.")
    duplicates = models.CharField(
        max_length=4,
        choices=[("run", "Run it"), ("skip", "Skip it")],
        default="run",
        help_text="What to do with a file that has the same content as an earlier one.",
    )
    alert_duplicates = models.BooleanField(default=False)
    alert_no_data_after = DurationField(
        null=True, blank=True, help_text="Alert when no file has arrived for this long, such as 1d."
    )
    copy = models.BooleanField(
        default=True, help_text="Store a copy of the file and send it to the robot. The limit is 100 MB."
    )
    after = models.CharField(
        "afterwards",
        max_length=6,
        choices=AfterSuccess,
        default=AfterSuccess.LEAVE,
        help_text="What to do with the file when its job has succeeded.",
    )
    move_to = models.CharField(
        max_length=1000, blank=True, validators=[validate_absolute], help_text="A directory outside the watched one."
    )

    sections = {
        "file": (
            "path",
            "recursive",
            "include",
            "exclude",
            "when",
            "stable_for",
            "allow_empty",
            "poll_every",
            "sequential",
            "duplicates",
            "alert_duplicates",
            "alert_no_data_after",
            "copy",
            "after",
            "move_to",
        )
    }
    administrators_only = ("path", "move_to")
    can_fill_queue = True
    poller = "triggers.file.polling.poll_directory"
    backs_off = False

    class Meta:
        verbose_name = "trigger"

    @property
    def removes_files(self) -> bool:
        """Whether it moves or deletes a file after success."""
        return self.after != AfterSuccess.LEAVE

    def absolute_path(self, relative_path: str) -> str:
        """The `path` in the data of a file's event."""
        return path_to_text(str(Path(self.path, relative_path)))

    def clean(self) -> None:
        super().clean()
        self.path = str(Path(self.path))
        if self.after == AfterSuccess.MOVE and not self.move_to:
            raise ValidationError({"move_to": "Give the directory to move the files to."})
        if self.move_to:
            watched = Path(self.path).resolve()
            target = Path(self.move_to).resolve()
            if target == watched or (self.recursive and target.is_relative_to(watched)):
                raise ValidationError({"move_to": "This directory must be outside the watched directory."})
        if self.to_queue_id and not self.copy and self.removes_files:
            message = "Turn this on. Otherwise the file would be moved or deleted before its item is processed."
            raise ValidationError({"copy": message})


class WatchedDirectory(models.Model):
    """The state of a file trigger's directory. The row is created when the trigger is first enabled.

    The baseline is the set of files that were there at that time. They do not count as created.
    """

    trigger = models.OneToOneField(FileTrigger, models.CASCADE, primary_key=True, related_name="watched")
    # These two copy the trigger's settings, so that an edit of them can be noticed.
    path = models.CharField(max_length=1000)
    is_recursive = models.BooleanField()
    # The time that the baseline is for. It is None once the baseline has been taken.
    baseline_from = models.DateTimeField(null=True)
    # True if the baseline is needed only because `recursive` has changed.
    baseline_is_for_subdirectories = models.BooleanField(default=False)
    mount_point = models.TextField(default="")
    submounts = models.JSONField(default=list)
    # The subdirectories that could not be listed for the baseline, each with the baseline's Unix time.
    pending_baselines = models.JSONField(default=dict)
    root_inode = models.CharField(max_length=50, default="")
    last_data_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.path


class WatchedFile(models.Model):
    """What a trigger knows about one file. A version is the file's size and modification time."""

    directory = models.ForeignKey(WatchedDirectory, models.CASCADE, related_name="files")
    path = models.TextField()  # It is relative to the directory.
    # The version at the last scan, and when a scan first saw that version.
    seen_version = models.CharField(max_length=50)
    seen_since = models.DateTimeField()
    # The last version that stayed unchanged for `stable_for`, or that was in the baseline.
    stable_version = models.CharField(max_length=50, default="")
    # The last version that got an event, or that was skipped as backlog.
    handled_version = models.CharField(max_length=50, default="")
    event_count = models.PositiveIntegerField(default=0)
    # True if the file disappeared when the directory itself was replaced. An unmounted share can look
    # like that, so the row is kept, and the file does not fire again when the share comes back.
    is_unreachable = models.BooleanField(default=False)
    # This is set only while the file is waiting to be moved or deleted.
    event = models.ForeignKey(Event, models.SET_NULL, null=True, related_name="+")

    def __str__(self) -> str:
        return self.path


class SeenContent(models.Model):
    """The digest of a content, and the name of the first file that had it. It is used to detect duplicates."""

    trigger = models.ForeignKey(FileTrigger, models.CASCADE, related_name="contents", db_index=False)
    sha256 = models.CharField(max_length=64)
    name = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["trigger", "sha256"], name="content_is_seen_first_once")]

    def __str__(self) -> str:
        return self.name
