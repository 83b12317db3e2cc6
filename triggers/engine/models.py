import hashlib
from datetime import datetime, time, timedelta
from typing import Any

from django.core.exceptions import ValidationError
from django.core.validators import MaxLengthValidator
from django.db import models
from django.urls import reverse
from django.utils import timezone

from orchestrator.config.fields import DurationField, ListField, PriorityField, TimeOfDayField
from orchestrator.incidents.models import Channel
from orchestrator.text.words import pluralize
from orchestrator.times.notation import format_datetime
from orchestrator.times.wallclock import next_time_of_day
from queues.models import Queue
from robots.models import ACTIVE, Group, Job, Process, Robot
from robots.models.jobs import MAX_ARGUMENTS
from robots.models.robots import runtime_label
from triggers.calendars.models import WithOpeningHours
from triggers.engine import sources
from triggers.engine.events import MAX_KEY, Event

ORIGIN_PREFIX = "trigger:"


def validate_default_item(item: Any) -> None:
    if not isinstance(item, dict) or not set(item) <= {"reference", "data", "tags"}:
        raise ValidationError("It has a reference and data, as in {reference: settings, data: {region: DK}}.")


class AfterSuccess(models.TextChoices):
    """What becomes of a mail or a file."""

    LEAVE = "leave", "Leave it"
    DELETE = "delete", "Delete it"
    MOVE = "move", "Move it"


class WhenBusy(models.TextChoices):
    QUEUE = "queue", "Create the job; the first free robot takes it"
    LEAST_LOADED = "least_loaded", "Give it to the robot with the fewest pending jobs"
    WAIT = "wait", "Create it only once a robot is free"
    SKIP = "skip", "Create none"


class Trigger(WithOpeningHours):
    """What every kind shares. Each kind is a subclass with the fields of its source."""

    kind = models.CharField(max_length=20, editable=False)
    tags = ListField(help_text="With commas, to filter the list by.")
    enabled = models.BooleanField(default=True)
    process = models.ForeignKey(
        Process, models.PROTECT, null=True, blank=True, related_name="triggers", help_text="What to run."
    )
    to_queue = models.ForeignKey(
        Queue,
        models.PROTECT,
        null=True,
        blank=True,
        related_name="feeders",
        help_text="Each event becomes an item in it.",
    )
    arguments = models.TextField(
        blank=True, validators=[MaxLengthValidator(MAX_ARGUMENTS)], help_text="In place of the process's own."
    )
    priority = PriorityField(help_text="low, normal, high, or any whole number. Higher goes first.")
    default_item = models.JSONField(
        null=True,
        blank=True,
        validators=[validate_default_item],
        help_text="An item of which every job gets a read-only copy, in YAML: its reference and its data.",
    )

    robots = models.ManyToManyField(Robot, blank=True, related_name="+", help_text="Empty is any robot of the folder.")
    group = models.ForeignKey(
        Group, models.PROTECT, null=True, blank=True, related_name="+", help_text="Or the robots of a group."
    )
    runtime = models.CharField(max_length=100, blank=True, help_text="Only robots that offer this runtime.")
    max_concurrent = models.PositiveSmallIntegerField(
        "jobs at once", default=1, help_text="At most this many running, and this many pending. 0 is no cap."
    )
    no_parallel = models.BooleanField(
        default=False, help_text="Create no job while its process is pending or running there, whoever started it."
    )
    when_busy = models.CharField(
        max_length=15, choices=WhenBusy, default=WhenBusy.QUEUE, help_text="When all its robots are busy or offline."
    )

    max_runs = models.PositiveIntegerField(default=0, help_text="It is completed after this many jobs. 0 is no limit.")
    stop_after = DurationField(
        null=True, blank=True, help_text="Ask the job to stop this long after it was created: 2h."
    )
    stop_at = TimeOfDayField(null=True, blank=True, help_text="Or at this time of day, whichever is first: 18:00.")
    interrupt_after = DurationField(null=True, blank=True, help_text="Kill the job this long after it was created.")
    interrupt_at = TimeOfDayField(null=True, blank=True, help_text="Or at this time of day, whichever is first.")
    expire_after = DurationField(
        null=True, blank=True, help_text="Give up on a job that is still pending after this long."
    )

    expect_every = DurationField(
        null=True,
        blank=True,
        help_text="Alert when nothing has succeeded for this long: 2h. Closed hours and days do not count.",
    )
    expect_by = TimeOfDayField(
        null=True,
        blank=True,
        help_text="Alert when nothing has succeeded by this time, on a day when it was due: 09:30.",
    )
    disable_after_failures = models.PositiveSmallIntegerField(
        default=0, help_text="Stop firing when this many jobs in a row fail with the same error. 0 is never."
    )
    notify = models.ManyToManyField(Channel, blank=True, related_name="+", help_text="Empty is the folder's channels.")

    alternatives = (("robots", "group"), ("process", "to_queue"))
    carries_data = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.sections and not args:  # not when it is loaded
            self.kind = next(iter(self.sections))

    def get_absolute_url(self) -> str:
        return reverse(
            f"admin:{self.source.model._meta.app_label}_{self.source.model._meta.model_name}_change", args=[self.pk]
        )

    @property
    def source(self) -> sources.Source[Any]:
        return sources.by_kind[self.kind]

    @property
    def origin(self) -> str:
        return f"{ORIGIN_PREFIX}{self.pk}"

    @property
    def jobs(self) -> models.QuerySet[Job]:
        return Job.objects.filter(origin=self.origin)

    @property
    def open_events(self) -> models.QuerySet[Event]:
        """Those that still want a job: they wait, or are to be tried again."""
        return self.events.filter(due_at__isnull=False)

    def specific(self) -> Any:
        if type(self) is not Trigger:
            return self
        child = getattr(self, str(self.source.model._meta.model_name))
        # Django keeps what was fetched with the parent from the child.
        child._state.fields_cache |= self._state.fields_cache
        vars(child).update({name: value for name, value in vars(self).items() if name not in vars(child)})
        return child

    def lock(self) -> None:
        """Reads it again, and keeps other edits out until the transaction ends. It goes before the state's lock."""
        self.refresh_from_db(from_queryset=type(self).objects.select_for_update(no_key=True))

    def clean(self) -> None:
        super().clean()
        self.runtime = runtime_label(self.runtime)
        if self.to_queue_id and not self.carries_data:
            raise ValidationError({"to_queue": f"A {self.kind} trigger has no data to put in a queue."})
        if not self.process_id and not self.to_queue_id:
            raise ValidationError({"process": "Name the process to run."})

    def active_work(self) -> str:
        count = self.jobs.filter(status__in=ACTIVE).count()
        return pluralize(count, "active job") if count else ""

    def waiting_work(self) -> str:
        count = self.open_events.count()
        return pluralize(count, "waiting event") if count else ""

    @property
    def is_over(self) -> bool:
        return 0 < self.max_runs <= self.state.runs or bool(self.ends_at and self.ends_at < timezone.now())

    @property
    def is_listening(self) -> bool:
        """Whether its source is polled for it. If not, it keeps its place."""
        return not self.why_inactive() and not self.is_over

    def why_inactive(self) -> str:
        """Why it does not fire at all."""
        if not self.enabled:
            return "The trigger is paused."
        if self.state.failure:
            return f"The trigger has failed, and must be enabled again. {self.state.failure}"
        if self.max_runs and self.state.runs >= self.max_runs:
            return f"The trigger is completed: it has had its {pluralize(self.max_runs, 'run')}."
        return ""

    def why_new_event_waits(self) -> str:
        return self.why_inactive() or "It waits for its turn."

    def why_outside_period(self, at: datetime) -> str:
        if self.starts_at and at < self.starts_at:
            return f"The trigger starts at {format_datetime(self.starts_at, self.zone)}."
        if self.ends_at and at > self.ends_at:
            return f"The trigger ended at {format_datetime(self.ends_at, self.zone)}."
        return ""

    def new_event(self, key: str, at: datetime, **fields: Any) -> Event:
        if len(key) > MAX_KEY:
            key = f"{key[: MAX_KEY - 65]}~{hashlib.sha256(key.encode()).hexdigest()}"
        own: dict[str, Any] = {
            "trigger_id": self.pk,
            "trigger_name": self.name,
            "folder_id": self.folder_id,
            "kind": self.kind,
        }
        return Event(key=key, at=at, **own | fields)

    def placement(self) -> Job:
        """As much of a job as says where it may run. It costs no query."""
        assert self.process
        process = self.process
        return Job(
            folder_id=self.folder_id,
            tags=process.tags,
            blocking=process.blocking,
            is_trusted=process.is_trusted,
            **self._targets(),
        )

    def _targets(self) -> dict[str, Any]:
        robots = sorted(robot.pk for robot in self.robots.all())
        return {"target_robots": robots, "target_group": self.group_id, "runtime": self.runtime}

    def new_job(self, now: datetime, *, is_test: bool = False) -> Job:
        assert self.process
        job = self.process.new_job(
            origin=self.origin,
            origin_name=self.name,
            origin_cap=self.max_concurrent,
            is_test=is_test,
            created_at=now,
            arguments=self.arguments or self.process.arguments,
            priority=self.priority,
            follows_hours=bool(self.calendar_id or self.only_between) and not is_test,
            expire_at=self.deadline(now, self.expire_after),
            stop_at=self.deadline(now, self.stop_after, self.stop_at),
            interrupt_at=self.deadline(now, self.interrupt_after, self.interrupt_at),
            **self._targets(),
        )
        if self.default_item:
            job.process_spec["default_item"] = {"reference": "", "data": {}} | self.default_item
        self.source.prepare_job(self, job)
        return job

    def deadline(self, created: datetime, after: timedelta | None, at: time | None = None) -> datetime | None:
        deadlines = [
            created + after if after else None,
            None if at is None else next_time_of_day(at, self.zone, created),
        ]
        return min(filter(None, deadlines), default=None)
