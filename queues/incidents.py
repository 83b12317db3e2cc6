"""Keeps each item that is abandoned, or has failed for a system reason, under its queue's incident."""

from orchestrator.incidents import tracking
from orchestrator.incidents.models import Incident, Kind
from orchestrator.incidents.tracking import Problem
from queues.models import Item, Queue

MAX_ERROR_LENGTH = 1000


def last_line_of(error: str) -> str:
    """An error is often a traceback, which has its message at the end."""
    return error.strip().rpartition("\n")[2][:MAX_ERROR_LENGTH]


def add_items(queue: Queue, count: int, detail: str) -> Incident:
    """Counts more items in the queue's incident. The caller sets their `incident` in the same transaction."""
    subject = queue.incident_subject
    problem = Problem(f"{subject.key}:items", Kind.ITEMS_FAILED, subject, f"Items in {queue} have failed", detail)
    return tracking.report(problem, count=count)


def add_item(item: Item) -> None:
    """The caller saves the item."""
    item.incident = add_items(item.queue, 1, f"The latest is {item}. {last_line_of(item.error)}".strip())


def remove_item(item: Item) -> None:
    """The item is being retried, settled or deleted. The caller saves or deletes it."""
    if item.incident_id:
        tracking.count_down(item.incident_id)
        item.incident = None
