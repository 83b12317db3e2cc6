from pathlib import PurePosixPath, PureWindowsPath
from typing import Any
from urllib.parse import urlsplit

from django.core.exceptions import ValidationError
from django.core.validators import MaxLengthValidator, MaxValueValidator
from django.db import models

from orchestrator.config.fields import ArgumentListField, DurationField, ListField, MappingField
from orchestrator.config.models import InFolder
from orchestrator.text.words import pluralize
from robots.models.assets import Asset
from robots.models.jobs import ACTIVE, MAX_ARGUMENTS, Job, ProcessSettings
from robots.models.packages import Package, PackageVersion

TOKEN_LENGTH = 36  # Git hosts take an access token in place of the user name.
SOURCES = ("script", "command", "git", "package")


def validate_entry(entry: str) -> None:
    if PureWindowsPath(entry).anchor or ".." in PureWindowsPath(entry).parts:
        raise ValidationError("The entry is a path inside the project, such as src/main.py.")


def validate_git_url(url: str) -> None:
    try:
        address = urlsplit(url)
    except ValueError:
        raise ValidationError("This is not the address of a repository.") from None
    if address.password or (
        address.username and address.scheme.startswith("http") and len(address.username) >= TOKEN_LENGTH
    ):
        raise ValidationError("A password or token does not belong in the URL. Name an asset in git.credential.")


class Process(InFolder):
    tags = ListField(help_text="With commas. Maintenance can hold every process that has a tag.")
    script = models.CharField(
        max_length=1000, blank=True, help_text="A file on the robot: .py, .ps1, .bat, .sh, .robot, or a program."
    )
    command = ArgumentListField(help_text="The program and each of its arguments on a line of its own. No shell.")
    git_url = models.CharField("repository", max_length=1000, blank=True, validators=[validate_git_url])
    git_ref = models.CharField(
        "branch, tag or commit", max_length=200, blank=True, help_text="Empty is the default branch."
    )
    git_entry = models.CharField(
        "entry",
        max_length=500,
        blank=True,
        validators=[validate_entry],
        help_text="A file, or a module. Empty is main.py.",
    )
    git_credential = models.ForeignKey(
        Asset,
        models.PROTECT,
        null=True,
        blank=True,
        related_name="+",
        verbose_name="credential",
        help_text="For a private repository over HTTPS.",
    )
    package_name = models.ForeignKey(
        Package, models.PROTECT, null=True, blank=True, related_name="processes", verbose_name="package"
    )
    package_version = models.CharField("version", max_length=50, blank=True)
    package_entry = models.CharField(
        "entry",
        max_length=500,
        blank=True,
        validators=[validate_entry],
        help_text="A file, or a module. Empty is main.py.",
    )
    auto_update = models.BooleanField(default=False, help_text="Always run the version that was published last.")
    arguments = models.TextField(
        blank=True,
        validators=[MaxLengthValidator(MAX_ARGUMENTS)],
        help_text="Any text. The script finds it in ORCHESTRATOR_ARGUMENTS.",
    )
    style = models.CharField(
        max_length=20,
        blank=True,
        choices=[("openorchestrator", "An OpenOrchestrator robot")],
        help_text="Empty is an ordinary script.",
    )
    environment = MappingField(help_text="One NAME=value on each line. Keep secrets in assets.")
    blocking = models.BooleanField(default=False, help_text="Its jobs run alone on their robot.")
    retries = models.PositiveSmallIntegerField(
        default=0, validators=[MaxValueValidator(100)], help_text="How often a failed job is run again."
    )
    safe_to_repeat = models.BooleanField(
        default=False, help_text="A lost job is run again, though it may already have done its work."
    )
    silent_after = DurationField(
        null=True, blank=True, help_text="Alert when a job shows no sign of life for this long: 20m."
    )

    is_trusted = models.BooleanField(default=False, editable=False)  # last edited by an administrator

    sections = {
        "git": ("git_url", "git_ref", "git_entry", "git_credential"),
        "package": ("package_name", "package_version", "package_entry"),
    }
    alternatives = (SOURCES, ("package_version", "auto_update"))

    class Meta:
        verbose_name_plural = "processes"

    def save(self, **kwargs: Any) -> None:
        super().save(**kwargs)
        Job.objects.filter(process=self).exclude(process_name=self.name).update(process_name=self.name)

    @property
    def source(self) -> str:
        return next(filter(self.has, SOURCES), "")

    def clean(self) -> None:
        super().clean()
        if not self.source:
            raise ValidationError(f"Give one of {', '.join(SOURCES)}.")
        if self.source == "git" and not self.git_url:
            raise ValidationError({"git_url": "Give the address of the repository."})
        if self.source == "command" and not self.command[0].strip():
            raise ValidationError({"command": "It must start with a program."})
        if self.source == "package":
            self._clean_package()
        else:
            self.auto_update = False

    def _clean_package(self) -> None:
        if self.package_name is None:
            raise ValidationError({"package_name": "Name the package."})
        if not self.auto_update and not self.package_name.versions.filter(version=self.package_version).exists():
            latest = ", ".join(self.package_name.versions.order_by("-pk").values_list("version", flat=True)[:5])
            raise ValidationError({"package_version": f"Give a published version ({latest}), or set auto_update."})

    def version_to_run(self) -> PackageVersion:
        versions = PackageVersion.objects.filter(package=self.package_name_id).select_related("package", "archive")
        return versions.latest("pk") if self.auto_update else versions.get(version=self.package_version)

    def new_job(self, **settings: Any) -> Job:
        """Unsaved. It holds all that it needs, so that no later edit changes what it runs."""
        launch: dict[str, Any] = {"environment": self.environment} | ({"style": self.style} if self.style else {})
        job = Job(
            folder_id=self.folder_id,
            process=self,
            process_name=self.name,
            process_spec=launch,
            **ProcessSettings.values_of(self) | settings,
        )
        if self.git_url:
            launch["git"] = {"url": self.git_url, "ref": self.git_ref, "entry": _entry(self.git_entry)}
            job.credential_id = self.git_credential_id
        elif self.package_name_id:
            published = self.version_to_run()
            launch["package"] = {
                "name": published.package.name,
                "version": published.version,
                "entry": _entry(self.package_entry),
                "blob": published.archive_id,
                "sha256": published.archive.sha256,
            }
            job.version, job.is_trusted = published.version, self.is_trusted and published.is_trusted
        else:
            launch |= {"script": self.script} if self.script else {"command": self.command}
        return job

    def active_work(self) -> str:
        count = Job.objects.filter(status__in=ACTIVE, process=self).count()
        return pluralize(count, "active job") if count else ""


def _entry(typed: str) -> str:
    return str(PurePosixPath(*PureWindowsPath(typed).parts)) if typed else ""
