"""Deletes old history. What waits, runs or is unsettled stays, and so does what prevents a double."""

import time
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from auditlog.models import LogEntry
from axes.models import AccessLog
from django.conf import settings
from django.contrib.sessions.models import Session
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from mailwatch.models import SeenMail
from orchestrator.db.locks import exclusive
from orchestrator.models import Alert, Blob, Delivery
from queues.models import UNSETTLED, Attempt, Item, ItemFile, ItemStatus
from robots.models import Job, MaintenancePeriod, Status
from robots.models.jobs import Attachment, LogChunk
from robots.models.packages import PackageVersion
from triggers.engine.events import Event, EventFile, PrunedKey
from triggers.engine.models import Pause
from triggers.file.models import WatchedFile

BATCH = 200
# A file is stored before what refers to it, and an import waits for its confirmation.
UNUSED_FILES_STAY = timedelta(days=1)


def _delete(rows: QuerySet[Any]) -> None:
    rows.only("pk").delete()


class Old(NamedTuple):
    rows: QuerySet[Any]
    remove: Callable[[QuerySet[Any]], None] = _delete


def _unused_by(rows: QuerySet[Any], field: str) -> Q:
    return ~Q(Exists(rows.filter(**{field: OuterRef("pk")})))


def _settled_jobs(before: datetime) -> QuerySet[Job]:
    """A lost job waits for its true result, or for a person to run it again."""
    is_decided = ~Q(status=Status.LOST) | ~_unused_by(Job.objects.all(), "previous")
    holds_no_item = _unused_by(Item.objects.filter(status__in=UNSETTLED), "job")
    is_not_retried = _unused_by(Event.objects.open(), "job")
    return Job.objects.filter(is_decided, holds_no_item, is_not_retried, finished_at__lt=before)


def _job_is_settled(before: datetime) -> Q:
    return Q(Exists(_settled_jobs(before).filter(pk=OuterRef("job"))))


def _logs(before: datetime) -> Iterator[Old]:
    yield Old(LogChunk.objects.filter(_job_is_settled(before)))


def _attachments(before: datetime) -> Iterator[Old]:
    yield Old(Attachment.objects.filter(_job_is_settled(before)))


def _jobs(before: datetime) -> Iterator[Old]:
    yield Old(_settled_jobs(before).filter(_unused_by(Event.objects.all(), "job"), created_at__lt=before))


def _events(before: datetime) -> Iterator[Old]:
    events = Event.objects.filter(
        Q(job=None) | _job_is_settled(before),
        _unused_by(SeenMail.objects.filter(Q(to_mark=True) | Q(to_remove=True)), "event"),
        _unused_by(WatchedFile.objects.all(), "event"),
        at__lt=before,
        due_at=None,
    )
    yield Old(events.exclude(item__status__in=UNSETTLED), _keep_only_keys)
    yield Old(Pause.objects.filter(ended_at__lt=before))
    yield Old(MaintenancePeriod.objects.filter(ends_at__lt=before))


def _keep_only_keys(events: QuerySet[Event]) -> None:
    keys = events.filter(is_durable=True, trigger__isnull=False).values_list("trigger", "key")
    PrunedKey.objects.bulk_create([PrunedKey(trigger_id=pk, key=key) for pk, key in keys], ignore_conflicts=True)
    _delete(events)


def _items(before: datetime) -> Iterator[Old]:
    settled = Item.objects.filter(finished_at__lt=before).exclude(status__in=UNSETTLED)
    yield Old(settled.filter(is_unique=False))
    yield Old(settled.filter(is_unique=True, status=ItemStatus.DONE, started_at__isnull=False), _keep_only_references)


def _keep_only_references(items: QuerySet[Item]) -> None:
    _delete(ItemFile.objects.filter(item__in=items))
    _delete(Attempt.objects.filter(item__in=items))
    items.update(data={}, output=None, has_files=False, started_at=None)


def _alerts(before: datetime) -> Iterator[Old]:
    is_sent = _unused_by(Delivery.objects.filter(due_at__isnull=False), "alert")
    yield Old(Alert.objects.filter(is_sent, ended_at__lt=before))


def _audit(before: datetime) -> Iterator[Old]:
    yield Old(LogEntry.objects.filter(timestamp__lt=before))
    yield Old(AccessLog.objects.filter(attempt_time__lt=before))


KINDS = {
    "LOGS": _logs,
    "ATTACHMENTS": _attachments,
    "ITEMS": _items,
    "EVENTS": _events,
    "JOBS": _jobs,
    "ALERTS": _alerts,
    "AUDIT": _audit,
}


def _all_that_is_old(now: datetime) -> Iterator[Old]:
    for kind, find in KINDS.items():
        if period := settings.KEEP[kind]:
            yield from find(now - period)
    yield Old(Session.objects.filter(expire_date__lt=now))
    unused = (_unused_by(model.objects.all(), "blob") for model in (Attachment, EventFile, ItemFile))
    is_no_package = _unused_by(PackageVersion.objects.all(), "archive")
    yield Old(Blob.objects.filter(*unused, is_no_package, created_at__lt=now - UNUSED_FILES_STAY))


def prune(patience: timedelta) -> None:
    """Each kind gets this long. The rest is left for the next time."""
    for rows, remove in _all_that_is_old(timezone.now()):
        deadline = time.monotonic() + patience.total_seconds()
        while (began := time.monotonic()) < deadline and (batch := list(rows.values_list("pk", flat=True)[:BATCH])):
            with exclusive("retention"):
                # Asked again under a lock, since somebody may have retried one of them just now.
                still_old = rows.filter(pk__in=batch).select_for_update(of=["self"]).values_list("pk", flat=True)
                remove(rows.model._base_manager.filter(pk__in=list(still_old)))
            time.sleep(time.monotonic() - began)  # Half the time is left to the work that matters more.
