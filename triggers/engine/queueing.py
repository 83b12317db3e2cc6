"""`to_queue`: each event becomes an item with its data and files, in place of a job."""

from django.core.exceptions import ValidationError
from django.utils import timezone

from orchestrator.access.models import digest
from orchestrator.text.words import error_messages
from queues import adding
from queues.models import Item, ItemFile
from triggers.engine import health
from triggers.engine.events import Event, EventFile, Outcome
from triggers.engine.models import Trigger


def _unique_reference(trigger: Trigger, event: Event) -> str:
    """Two mails may have one subject. Not by the event's id, so that a trigger made anew adds nothing twice."""
    return f"{event.title or trigger.name} ({digest(f'{trigger.name}/{event.key}')[:16]})"


def enqueue(trigger: Trigger, events: list[Event]) -> None:
    """With the trigger's state locked."""
    queue, state = trigger.to_queue, trigger.state
    assert queue
    reader, files = adding.ItemReader(queue), list(EventFile.objects.filter(event__in=events).order_by("pk"))
    for event in events:
        reference = _unique_reference(trigger, event) if queue.unique_references else event.title or event.key
        has_files = any(file.event_id == event.pk for file in files)
        event.item = Item(
            queue=queue, reference=reference, data=event.data, priority=trigger.priority, has_files=has_files
        )
        try:
            reader.check_schema(event.data)
        except ValidationError as error:
            event.item = None
            event.settle(Outcome.FAILED, f"It does not fit the queue {queue}. {' '.join(error_messages(error))}")
            health.count_failed_event(trigger, event.reason)
    added = adding.add(queue, [event.item for event in events if event.item], f"trigger {trigger.name}")
    for event in (event for event in events if event.item):
        assert event.item
        if event.item.pk:
            event.item_id = event.item.pk
            event.settle(Outcome.QUEUED, f"It became an item in the queue {queue}.")
        else:
            event.item = None
            event.settle(Outcome.SKIPPED, f"The queue {queue} already has an item with its reference.")
    Event.objects.bulk_update(events, ["outcome", "reason", "due_at", "item"], 100)
    items = {event.pk: event.item for event in events if event.item}
    copies = (
        ItemFile(item=items[f.event_id], name=f.name, role=f.role, blob_id=f.blob_id)
        for f in files
        if f.event_id in items
    )
    ItemFile.objects.bulk_create(copies)
    if added.items:
        state.runs += len(added.items)
        state.last_run = timezone.now()
        health.succeeded(trigger, state.last_run)
        if events[-1].item:
            state.last_error = ""
            health.events_go_well(trigger)
