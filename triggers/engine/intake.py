"""Where a source records what carries data. Seeing the same thing twice makes one event."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, NamedTuple

from django.db import IntegrityError, transaction
from django.db.models import QuerySet
from django.utils import timezone

from orchestrator.db.blobs import Blob
from orchestrator.text.strings import make_storable
from triggers.engine import evaluation, health
from triggers.engine.events import Event, EventFile, Outcome, PrunedKey
from triggers.engine.models import Trigger
from triggers.engine.state import TriggerState

UNTIL_RELEASED = datetime(9999, 1, 1, tzinfo=UTC)


class StoredFile(NamedTuple):
    name: str
    blob: Blob
    role: str = ""


def _save(
    trigger: Trigger, key: str, title: str, data: Any, outcome: Outcome, reason: str, **fields: Any
) -> Event | None:
    title = " ".join(make_storable(title).split())[:300]
    event = trigger.new_event(
        make_storable(key), timezone.now(), title=title, data=make_storable(data), is_durable=True, **fields
    )
    event.settle(outcome, make_storable(reason))
    try:
        with transaction.atomic():
            event.save()
            # After the insert, so that pruning the first event in between cannot let a second one in.
            if PrunedKey.objects.filter(trigger=trigger.pk, key=event.key).exists():
                raise IntegrityError
    except IntegrityError:
        return None
    return event


def _attach(event: Event, files: Iterable[StoredFile]) -> None:
    EventFile.objects.bulk_create(
        EventFile(event=event, name=make_storable(f.name), role=f.role, blob=f.blob) for f in files
    )


@transaction.atomic
def record(
    trigger: Trigger,
    key: str,
    data: Any,
    *,
    title: str = "",
    files: Iterable[StoredFile] = (),
    is_held: bool = False,
    **fields: Any,
) -> Event | None:
    """None if the trigger has seen the key before. One that is held waits for `release`."""
    fields["due_at"] = UNTIL_RELEASED if is_held else None
    event = _save(trigger, key, title, data, Outcome.WAITING, trigger.why_new_event_waits(), **fields)
    if event:
        _attach(event, files)
        if not is_held:
            evaluation.request_evaluation(Trigger.objects.filter(pk=trigger.pk), unless_busy=True)
    return event


def held(trigger: Trigger) -> QuerySet[Event]:
    return trigger.events.filter(due_at=UNTIL_RELEASED)


def release(trigger: Trigger) -> None:
    held(trigger).update(due_at=timezone.now())
    evaluation.request_evaluation(Trigger.objects.filter(pk=trigger.pk))


def skip(
    trigger: Trigger, key: str, data: Any, reason: str, *, title: str = "", files: Iterable[StoredFile] = ()
) -> Event | None:
    """For what the trigger's own settings say is not to run."""
    if event := _save(trigger, key, title, data, Outcome.SKIPPED, reason):
        _attach(event, files)
    return event


@transaction.atomic
def fail(trigger: Trigger, key: str, reason: str, *, title: str = "") -> None:
    """For what cannot be read. It holds up nothing else."""
    if _save(trigger, key, title, {}, Outcome.FAILED, reason):
        state = TriggerState.lock(trigger)
        health.count_failed_event(trigger, make_storable(reason))
        state.save()
