"""A watched folder: its baseline, and each poll of it."""

import math
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path

from django.db import transaction
from django.utils import timezone

from orchestrator.outbound.errors import PollError
from orchestrator.times.notation import format_duration
from triggers.engine import alerting
from triggers.file import taking
from triggers.file.listing import Listing, list_folder
from triggers.file.models import FileTrigger, WatchedFile, WatchedFolder
from triggers.file.scan import BATCH_SIZE, Scan, happening_of
from triggers.polling.runner import Poll


def follow_edit(trigger: FileTrigger) -> None:
    folder = WatchedFolder.objects.filter(pk=trigger.pk).first()
    if folder and folder.path != trigger.path:
        folder.delete()
        folder = None
    now = timezone.now()
    if trigger.enabled and folder is None:
        _begin(trigger, now)
    elif folder and folder.is_recursive != trigger.recursive:
        folder.is_recursive, folder.baseline_is_for_subfolders = trigger.recursive, folder.baseline_from is None
        folder.baseline_from = folder.baseline_from or now
        folder.save()
    trigger.poll_soon()
    transaction.on_commit(partial(_try_baseline, trigger.pk, now), robust=True)


def _begin(trigger: FileTrigger, now: datetime) -> WatchedFolder:
    return WatchedFolder.objects.create(
        trigger=trigger, path=trigger.path, is_recursive=trigger.recursive, baseline_from=now, last_data_at=now
    )


def _try_baseline(trigger_id: int, asked_at: datetime) -> None:
    for folder in WatchedFolder.objects.filter(pk=trigger_id, baseline_from=asked_at):
        with suppress(PollError):
            _take_baseline(folder, list_folder(folder.path, recursive=folder.is_recursive), is_late=False)


@transaction.atomic
def _take_baseline(folder: WatchedFolder, listing: Listing, *, is_late: bool) -> None:
    """If the folder could not be listed on enabling, only the files' own times can tell old from new."""
    assert folder.baseline_from
    limit = folder.baseline_from.timestamp() * 1e9 if is_late else math.inf
    place = {
        "mount_point": listing.mount_point,
        "root_id": listing.root_id,
        "unlisted": dict.fromkeys(listing.failed, folder.baseline_from.timestamp()),
    }
    if WatchedFolder.objects.filter(pk=folder.pk, baseline_from=folder.baseline_from).update(
        baseline_from=None, **place
    ):
        known = set(folder.files.values_list("path", flat=True))
        old = (
            WatchedFile(
                folder=folder, path=path, seen=file.version, seen_since=folder.baseline_from, settled=file.version
            )
            for path, file in listing.files.items()
            if path not in known and file.changed_ns <= limit and ("/" in path or not folder.baseline_is_for_subfolders)
        )
        WatchedFile.objects.bulk_create(old, BATCH_SIZE)
    folder.refresh_from_db()


def _follow_subfolders(folder: WatchedFolder, listing: Listing, visit: Poll) -> None:
    """A share that is mounted below the root may go away too, or be out of reach for the baseline."""
    for away in set(folder.submounts) - set(listing.submounts) if folder.is_recursive else ():
        listing.failed[away] = (
            f"Nothing is mounted at {Path(folder.path, away)} any more. If that is meant, press Reset."
        )
        listing.files = {path: file for path, file in listing.files.items() if not path.startswith(away)}
    reached = {prefix: at for prefix, at in folder.unlisted.items() if prefix not in listing.failed}
    if reached or set(listing.submounts) - set(folder.submounts):
        with visit.storing():
            WatchedFile.objects.bulk_create(
                WatchedFile(
                    folder=folder, path=path, seen=file.version, seen_since=timezone.now(), settled=file.version
                )
                for path, file in listing.files.items()
                if any(path.startswith(prefix) and file.changed_ns <= at * 1e9 for prefix, at in reached.items())
            )
            unlisted = {prefix: at for prefix, at in folder.unlisted.items() if prefix not in reached}
            WatchedFolder.objects.filter(pk=folder.pk).update(
                unlisted=unlisted, submounts=sorted({*folder.submounts, *listing.submounts})
            )


def skip_backlog(trigger: FileTrigger) -> None:
    """What is there now counts as dealt with."""
    listing, now = list_folder(trigger.path, recursive=trigger.recursive), timezone.now()
    with transaction.atomic():
        if (folder := WatchedFolder.objects.filter(pk=trigger.pk).first()) is None:
            _take_baseline(folder := _begin(trigger, now), listing, is_late=False)
        rows = {row.path: row for row in folder.files.all()}
        for path, file in listing.files.items():
            row = rows.get(path) or WatchedFile(folder=folder, path=path, seen_since=now)
            if happening_of(trigger, row, file.version):
                row.seen = row.settled = row.fired = file.version
                row.event = None
                row.save()


def backlog(trigger: FileTrigger) -> int:
    files = list_folder(trigger.path, recursive=trigger.recursive).files
    rows = {row.path: row for row in WatchedFile.objects.filter(folder=trigger.pk)}
    if not WatchedFolder.objects.filter(pk=trigger.pk).exists() and "exists" not in trigger.when:
        return 0
    return sum(
        bool(happening_of(trigger, rows.get(path) or WatchedFile(path=path), file.version))
        for path, file in files.items()
    )


def poll(trigger: FileTrigger, visit: Poll) -> None:
    folder = WatchedFolder.objects.filter(pk=trigger.pk, path=trigger.path).first()
    scans = visit.scans and trigger.is_listening
    if folder is None or not (scans or taking.files_to_move_or_delete(trigger).exists()):
        visit.was_idle = not trigger.is_listening
        return
    if scans:
        _check_for_silence(trigger, folder)
    listing = list_folder(trigger.path, recursive=trigger.recursive)
    if folder.baseline_from:
        _take_baseline(folder, listing, is_late=True)
    if folder.mount_point not in {"", listing.mount_point}:
        raise PollError(
            f"{trigger.path} is now on {listing.mount_point}, not {folder.mount_point}. If that is meant, press Reset."
        )
    _follow_subfolders(folder, listing, visit)
    problems = list(listing.failed.values())
    if scans:
        problems += Scan(trigger, folder, listing, visit).run()
    problems += taking.move_or_delete(trigger, listing, visit)
    if problems:
        raise PollError(" ".join(problems[:3]))


def _check_for_silence(trigger: FileTrigger, folder: WatchedFolder) -> None:
    if limit := trigger.alert_no_data_after:
        since = max(filter(None, [folder.last_data_at, trigger.timer.active_since, trigger.starts_at]))
        if trigger.opening.open_time(since, timezone.now(), enough=limit) >= limit:
            alerting.alert(trigger, "no-data", f"No file has come for {trigger.name} in {format_duration(limit)}")
