"""Items as the API and a job's event file show them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from queues.models import Item, ItemFile

SHOWN = (
    *("id", "reference", "data", "tags", "priority", "not_before", "deadline", "status", "output", "error"),
    *("created_at", "started_at", "finished_at", "retries"),
)


def shown(items: Sequence[Item]) -> list[dict[str, Any]]:
    files = defaultdict(list)
    if with_files := [item for item in items if item.has_files]:
        for file in ItemFile.objects.filter(item__in=with_files).order_by("pk"):
            files[file.item_id].append({"id": file.pk, "name": file.name, "role": file.role})
    return [
        {name: getattr(item, name) for name in SHOWN} | {"job": item.job_id, "files": files[item.pk]} for item in items
    ]
