"""Adds the item counts to a queue's entry in the API."""

from collections.abc import Mapping, Sequence

from django.db.models import Count

from orchestrator.editing.rules import EditRules
from queues.models import Item, ItemStatus, Queue


def item_counts(queues: Sequence[Queue]) -> list[dict[str, int]]:
    """Returns the number of items in each status, for each queue."""
    counts = {queue.pk: dict.fromkeys(ItemStatus.values, 0) for queue in queues}
    items = Item.objects.filter(queue__in=queues)
    for queue_id, status, count in items.values_list("queue", "status").annotate(Count("pk")):
        counts[queue_id][status] = count
    return [counts[queue.pk] for queue in queues]


class QueueRules(EditRules[Queue]):
    run_time_fields = ("counts",)

    def run_time_state(self, subjects: Sequence[Queue]) -> Sequence[Mapping[str, object]]:
        return [{"counts": counts} for counts in item_counts(subjects)]
