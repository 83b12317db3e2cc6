from collections.abc import Mapping, Sequence

from django.db.models import Count

from orchestrator.editing.rules import EditRules
from queues.models import Item, ItemStatus, Queue


def item_counts(queues: Sequence[Queue]) -> list[dict[str, int]]:
    """For each queue, how many items it has in each status."""
    counts = {queue.pk: dict.fromkeys(ItemStatus.values, 0) for queue in queues}
    for queue_id, status, count in (
        Item.objects.filter(queue__in=queues).values_list("queue", "status").annotate(Count("pk"))
    ):
        counts[queue_id][status] = count
    return [counts[queue.pk] for queue in queues]


class QueueRules(EditRules[Queue]):
    run_time_fields = ("counts",)

    def run_time_state(self, subjects: Sequence[Queue]) -> Sequence[Mapping[str, object]]:
        return [{"counts": counts} for counts in item_counts(subjects)]
