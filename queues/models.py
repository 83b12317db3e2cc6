import uuid
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator
from django.db import models
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from orchestrator.config.fields import DateTimeField, DurationField, ListField, PriorityField
from orchestrator.config.models import NamedPerFolder
from orchestrator.db.blobs import Blob
from orchestrator.text.words import pluralize
from robots.models import Job

NO_DEADLINE = datetime(9999, 1, 1, tzinfo=UTC)


class ItemStatus(models.TextChoices):
    NEW = "new"
    IN_PROGRESS = "in_progress"
    DONE = "done"
    FAILED = "failed"
    ABANDONED = "abandoned"


STUCK = (ItemStatus.FAILED, ItemStatus.ABANDONED)
UNSETTLED = (ItemStatus.NEW, ItemStatus.IN_PROGRESS, ItemStatus.ABANDONED)


def validator_for(schema: Any) -> Any:
    import jsonschema  # Slow to import, and most queues have no schema.
    import referencing

    kind = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
    # With a registry of its own it fetches no address that a schema names.
    return kind(schema, registry=referencing.Registry())


def validate_schema(schema: Any) -> None:
    from jsonschema import SchemaError

    if not isinstance(schema, dict) or not isinstance(schema.get("$schema", ""), str):
        raise ValidationError("A JSON Schema is a mapping, such as {required: [amount]}.")
    try:
        validator_for(schema).check_schema(schema)
    except SchemaError as error:
        raise ValidationError(f"This is not a JSON Schema: {error.message}.") from None
    except ValueError:
        raise ValidationError("Its $schema is not an address.") from None


class Queue(NamedPerFolder):
    unique_references = models.BooleanField(default=False, help_text="A reference that it already has adds nothing.")
    max_retries = models.PositiveSmallIntegerField(
        default=0,
        validators=[MaxValueValidator(1000)],
        help_text="After a system failure. A business failure is final.",
    )
    retry_delay = DurationField(null=True, blank=True, shortest="0s", help_text="Before each retry: 5m.")
    retry_abandoned = models.BooleanField(
        default=False, help_text="Offer an item again whose job ended without settling it. Its work may be done twice."
    )
    schema = models.JSONField(
        null=True,
        blank=True,
        validators=[validate_schema],
        help_text="A JSON Schema, in JSON or YAML, that items' data must fit.",
    )

    def waiting_work(self) -> str:
        count = self.items.filter(status__in=UNSETTLED).count()
        return pluralize(count, "unsettled item") if count else ""

    def delete(self, *args: Any, **kwargs: Any) -> tuple[int, dict[str, int]]:
        # In portions, since Django loads what it deletes.
        while ids := list(self.items.values_list("pk", flat=True)[:5000]):
            Item.objects.filter(pk__in=ids).only("pk").delete()
        return super().delete(*args, **kwargs)


class TagSet(models.Model):
    """Each combination of tags in a queue, so that one index finds the next item with given tags."""

    queue = models.ForeignKey(Queue, models.CASCADE, related_name="tag_sets", db_index=False)
    key = models.CharField(max_length=600)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["queue", "key"], name="tag_set_is_unique")]

    def __str__(self) -> str:
        return self.key

    @staticmethod
    def key_of(tags: Iterable[str]) -> str:
        return "".join(f"\n{tag}\n" for tag in sorted(tags))


class Item(models.Model):
    queue = models.ForeignKey(Queue, models.CASCADE, related_name="items")
    reference = models.CharField(max_length=500, blank=True, db_index=True, help_text="What people know it by.")
    data = models.JSONField(default=dict, blank=True, null=True)
    tags = ListField()
    priority = PriorityField()
    not_before = DateTimeField(null=True, blank=True)
    deadline = DateTimeField(
        null=True, blank=True, help_text="Of two with one priority, the earlier deadline goes first."
    )

    status = models.CharField(max_length=12, choices=ItemStatus, default=ItemStatus.NEW, editable=False)
    output = models.JSONField(null=True, editable=False)
    error = models.TextField(default="", editable=False)
    retries = models.PositiveSmallIntegerField(default=0, editable=False)
    created_at = models.DateTimeField("created", default=timezone.now, editable=False)
    created_by = models.CharField(max_length=200, default="", editable=False)
    uid = models.UUIDField(default=uuid.uuid4, unique=True, editable=False)
    batch_key = models.CharField(max_length=64, null=True, editable=False)  # noqa: DJ001  of the request that added it
    has_files = models.BooleanField(default=False, editable=False)
    is_unique = models.BooleanField(default=False, editable=False)

    # Its latest attempt.
    job = models.ForeignKey(Job, models.SET_NULL, null=True, related_name="items", editable=False)
    take_key = models.CharField(max_length=64, null=True, editable=False)  # noqa: DJ001
    settles_by_exit_code = models.BooleanField(default=False, editable=False)
    started_at = models.DateTimeField("started", null=True, editable=False)
    finished_at = models.DateTimeField("finished", null=True, editable=False)

    # Its place in line. Deferred items stay out of it, so that a million of them slow nothing down.
    is_available = models.BooleanField(default=False, editable=False)
    available_at = models.DateTimeField(editable=False)
    due_by = models.DateTimeField(editable=False)
    tag_key = models.CharField(max_length=600, default="", editable=False)

    folder_path = "queue__folder"

    class Meta:
        indexes = [
            models.Index(
                fields=["queue", "-priority", "due_by", "id"], condition=Q(is_available=True), name="items_in_line"
            ),
            models.Index(
                fields=["queue", "tag_key", "-priority", "due_by", "id"],
                condition=Q(is_available=True),
                name="items_by_tags",
            ),
            models.Index(fields=["status", "is_available", "available_at"], name="items_coming_due"),
            models.Index(fields=["queue", "status", "id"], name="items_by_status"),
            models.Index(fields=["batch_key"], condition=Q(batch_key__isnull=False), name="items_by_batch"),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["queue", "reference"], condition=Q(is_unique=True), name="reference_is_unique"
            ),
            models.UniqueConstraint(fields=["take_key"], condition=Q(take_key__isnull=False), name="one_item_per_take"),
            models.CheckConstraint(
                condition=Q(is_available=False) | Q(status=ItemStatus.NEW), name="only_new_items_are_in_line"
            ),
        ]

    def __str__(self) -> str:
        return f"Item {self.pk}: {self.reference}" if self.reference else f"Item {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("admin:queues_item_change", args=[self.pk])

    def line_up(self, not_before: datetime | None = None) -> None:
        """Makes it new. The caller saves it."""
        now = timezone.now()
        self.status, self.not_before, self.finished_at = ItemStatus.NEW, not_before or self.not_before, None
        self.available_at = max(self.not_before or now, now)
        self.is_available = self.available_at <= now
        self.due_by, self.tag_key = self.deadline or NO_DEADLINE, TagSet.key_of(self.tags)


class AttemptResult(models.TextChoices):
    DONE = "done"
    BUSINESS_FAILURE = "business_failure"
    SYSTEM_FAILURE = "system_failure"
    DEFERRED = "deferred"
    ABANDONED = "abandoned"


class Attempt(models.Model):
    """One that has ended. The one under way is on the item itself."""

    item = models.ForeignKey(Item, models.CASCADE, related_name="attempts")
    job = models.ForeignKey(Job, models.SET_NULL, null=True, related_name="attempts")
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(default=timezone.now, db_index=True)
    ending = models.CharField(max_length=20, choices=AttemptResult)
    error = models.TextField(default="")

    def __str__(self) -> str:
        return f"attempt at item {self.item_id}"


class ItemFile(models.Model):
    item = models.ForeignKey(Item, models.CASCADE, related_name="files")
    name = models.TextField()
    role = models.CharField(max_length=20, default="")
    blob = models.ForeignKey(Blob, models.PROTECT, related_name="+")

    folder_path = "item__queue__folder"

    def __str__(self) -> str:
        return self.name
