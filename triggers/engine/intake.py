"""How a pushed or polled source records an event. Recording the same key twice makes one event."""

from collections.abc import Iterable
from typing import NamedTuple

from django.db import IntegrityError, transaction
from django.db.models import F
from django.utils import timezone

from orchestrator.db.blobs import Blob
from orchestrator.text.strings import make_storable
from triggers.engine import evaluation, failures, state
from triggers.engine.events import MAX_TITLE, Event, EventFile, EventQuerySet, Outcome, PrunedKey
from triggers.engine.models import Trigger


class StoredFile(NamedTuple):
    name: str
    blob: Blob
    role: str = ""


@transaction.atomic
def record(
    trigger: Trigger,
    key: str,
    data: object,
    *,
    title: str = "",
    files: Iterable[StoredFile] = (),
    note: str = "",
    is_batching: bool = False,
) -> Event | None:
    """Records an event that is to get a job. Returns None if the trigger has seen the key before.

    With `is_batching`, the event waits until the source calls `end_batch`.
    """
    event = _build(trigger, key, title, data, note)
    event.move_to(Outcome.BATCHING if is_batching else Outcome.WAITING, trigger.why_new_event_waits())
    if not _save_once(event, files):
        return None
    if not is_batching:
        evaluation.request_evaluation(Trigger.objects.filter(pk=trigger.pk), skip_locked=True)
    return event


def batching_events(trigger: Trigger) -> EventQuerySet:
    return trigger.open_events.filter(outcome=Outcome.BATCHING)


def end_batch(trigger: Trigger) -> None:
    batching_events(trigger).move_to(Outcome.WAITING, F("reason"), due_at=timezone.now())
    evaluation.request_evaluation(Trigger.objects.filter(pk=trigger.pk))


def skip(
    trigger: Trigger, key: str, data: object, reason: str, *, title: str = "", files: Iterable[StoredFile] = ()
) -> Event | None:
    """Records an event that the trigger's own settings rule out. It keeps its data, so that it can be replayed."""
    event = _build(trigger, key, title, data)
    event.move_to(Outcome.SKIPPED, make_storable(reason))
    return event if _save_once(event, files) else None


@transaction.atomic
def fail(trigger: Trigger, key: str, reason: str, *, title: str = "") -> None:
    """Records an event whose data cannot be read. Later events go on as usual."""
    event = _build(trigger, key, title, {})
    event.move_to(Outcome.FAILED, make_storable(reason))
    if _save_once(event):
        with state.locked(trigger):
            failures.count_failed_event(trigger, event.reason)


def _build(trigger: Trigger, key: str, title: str, data: object, note: str = "") -> Event:
    one_line_title = " ".join(make_storable(title).split())[:MAX_TITLE]
    return trigger.build_event(
        make_storable(key), timezone.now(), title=one_line_title, data=make_storable(data), note=note, is_durable=True
    )


def _save_once(event: Event, files: Iterable[StoredFile] = ()) -> bool:
    """Returns False, and saves nothing, if the trigger has seen the event's key before."""
    try:
        with transaction.atomic():
            event.save()
            # This check comes after the insert. Before it, retention could delete the first event in between.
            if PrunedKey.objects.filter(trigger=event.trigger_id, key=event.key).exists():
                raise IntegrityError
    except IntegrityError:
        return False
    EventFile.objects.bulk_create(
        EventFile(event=event, name=make_storable(file.name), role=file.role, blob=file.blob) for file in files
    )
    return True
