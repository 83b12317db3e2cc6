from django.core.validators import MinValueValidator
from django.db import models

from orchestrator.config.fields import DurationField, ListField
from queues.models import ItemStatus, Queue
from triggers.engine.models import Trigger


class QueueTrigger(Trigger):
    queue = models.ForeignKey(Queue, models.PROTECT, related_name="watchers", help_text="The queue to watch.")
    queue_tags = ListField("item tags", help_text="Count, and hand out, only items that carry all of these.")
    min_items = models.PositiveIntegerField(
        "start at", default=1, validators=[MinValueValidator(1)], help_text="At least this many available items."
    )
    items_per_job = models.PositiveIntegerField(
        null=True,
        blank=True,
        validators=[MinValueValidator(1)],
        help_text="One more job for each further this many items, up to the jobs at once under Robots.",
    )
    max_wait = DurationField(
        null=True, blank=True, help_text="Start with fewer once the oldest has waited this long: 30m."
    )
    item_status = models.CharField(
        "the first item",
        max_length=12,
        choices=[
            (ItemStatus.NEW.value, "Stays new: the script takes items itself"),
            (ItemStatus.IN_PROGRESS.value, "Is taken for the job: one job for each item"),
        ],
        default=ItemStatus.NEW.value,
    )
    complete_when_empty = models.BooleanField(
        default=False, help_text="Once it has started it works the queue off, and then it is completed."
    )

    sections = {
        "queue": ("queue", "queue_tags", "min_items", "items_per_job", "max_wait", "item_status", "complete_when_empty")
    }

    class Meta:
        verbose_name = "trigger"
