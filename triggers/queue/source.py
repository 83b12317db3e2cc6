"""Keeps as many jobs going as a queue's backlog asks for."""

from datetime import datetime
from typing import Any

from django.dispatch import receiver

from orchestrator.config.json import as_plain_json
from orchestrator.text.words import pluralize
from orchestrator.times.notation import format_duration
from queues import serializing
from queues.models import Item, ItemStatus
from queues.signals import items_added
from queues.taking import ReadyItems
from robots.models import Job
from triggers.engine import evaluation, sources
from triggers.engine.events import Event
from triggers.engine.shapes import LevelSource
from triggers.queue.models import QueueTrigger

MAX_JOBS = 500  # for a trigger with no cap


def line_of(trigger: QueueTrigger) -> ReadyItems:
    return ReadyItems(trigger.queue_id, trigger.queue_tags)


@sources.register
class QueueSource(LevelSource[QueueTrigger]):
    model = QueueTrigger
    label = "Queue"
    summary = "When a work queue has items, with more jobs as the backlog grows."
    icon = "stacks"
    position = 20

    def describe(self, trigger: QueueTrigger) -> str:
        tagged = f" tagged {', '.join(trigger.queue_tags)}" if trigger.queue_tags else ""
        more = f", one more job for each {trigger.items_per_job} more" if trigger.items_per_job else ""
        wait = f", or after {format_duration(trigger.max_wait)}" if trigger.max_wait else ""
        return f"When {trigger.queue} has {pluralize(trigger.min_items, 'item')}{tagged}{wait}{more}"

    def signature(self, trigger: QueueTrigger) -> object:
        return [trigger.queue_id, trigger.queue_tags, trigger.complete_when_empty]

    def jobs_wanted(self, trigger: QueueTrigger, now: datetime, active_jobs: int) -> int:
        line, cap = line_of(trigger), trigger.max_concurrent or MAX_JOBS
        if active_jobs >= cap:
            return cap
        available = line.count(up_to=trigger.min_items + (trigger.items_per_job or 0) * (cap - 1))
        if available >= trigger.min_items:
            wanted = 1 + (available - trigger.min_items) // trigger.items_per_job if trigger.items_per_job else 1
            return min(wanted, active_jobs + available)
        if trigger.complete_when_empty and trigger.totals.last_run:
            trigger.timer.set_exhausted(not active_jobs and not line.has_unfinished())
            return min(available, 1)
        if available and trigger.max_wait and (since := line.waiting_since()):
            if since + trigger.max_wait <= now:
                return 1
            trigger.timer.set_due(since + trigger.max_wait)
        return 0

    def why_idle(self, trigger: QueueTrigger) -> str:
        available = line_of(trigger).count(up_to=trigger.min_items)
        if available >= trigger.min_items:
            return f"The queue {trigger.queue} has work for it."
        return f"{trigger.queue} has {pluralize(available, 'available item')}, and it starts at {trigger.min_items}."

    def made_no_progress(self, trigger: QueueTrigger, job: Job) -> bool:
        """A job that found the queue empty is no sign of a broken script."""
        took_nothing = not job.attempts.exists() and not job.items.exists()
        return took_nothing and bool(line_of(trigger).count(up_to=1))

    def prepare_job(self, trigger: QueueTrigger, job: Job) -> None:
        job.process_spec["item_tags"] = {str(trigger.queue_id): trigger.queue_tags}
        if trigger.item_status == ItemStatus.IN_PROGRESS:
            # The queue decides whether an item is tried again. A repeated job would go round that.
            job.retries, job.safe_to_repeat = 0, False

    def on_job_created(self, trigger: QueueTrigger, job: Job, events: list[Event]) -> str | None:
        takes = trigger.item_status == ItemStatus.IN_PROGRESS and not job.is_test
        item = line_of(trigger).take(job.pk, settles_by_exit_code=True) if takes else line_of(trigger).first()
        for event in events:
            _show(item, trigger, event)
        if takes and item is None:
            return "Another job took the last item first."
        return None


def _show(item: Item | None, trigger: QueueTrigger, event: Event) -> None:
    shown = as_plain_json(serializing.shown([item])[0]) if item else None
    title = item.reference[:300] if item and item.status == ItemStatus.IN_PROGRESS else ""
    data = {"queue": trigger.queue.name, "item": shown}
    Event.objects.filter(pk=event.pk).update(data=data, title=title)
    event.files.all().delete()
    if item and item.has_files:
        event.share_files(item.files.order_by("pk"))


@receiver(items_added)
def wake_watchers(queue_id: int, **_: Any) -> None:
    evaluation.request_evaluation(QueueTrigger.objects.filter(queue=queue_id))
