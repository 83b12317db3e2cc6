"""Starts to watch a directory, and decides which of its files are old: the baseline and the backlog."""

import math
from contextlib import suppress
from datetime import datetime

from django.db import transaction
from django.utils import timezone

from orchestrator.db.commits import after_commit
from orchestrator.outbound.errors import PollError
from triggers.file.listing import FileInfo, Listing, list_directory
from triggers.file.models import FileTrigger, WatchedDirectory, WatchedFile
from triggers.file.scan import BATCH_SIZE, event_type_for


def on_saved(trigger: FileTrigger) -> None:
    """Asks for a baseline when the trigger is first enabled, and when `path` or `recursive` changes."""
    directory = WatchedDirectory.objects.filter(pk=trigger.pk).first()
    if directory and directory.path != trigger.path:
        directory.delete()
        directory = None
    now = timezone.now()
    if directory is None:
        if trigger.enabled:
            _start_watching(trigger, now)
    elif directory.is_recursive != trigger.recursive:
        directory.is_recursive = trigger.recursive
        directory.baseline_is_for_subdirectories = directory.baseline_from is None
        directory.baseline_from = directory.baseline_from or now
        directory.save()
    trigger.poll_soon()
    # Listing a share can be slow, so it is done after the transaction.
    after_commit(_try_baseline, trigger.pk, now)


def _start_watching(trigger: FileTrigger, now: datetime) -> WatchedDirectory:
    return WatchedDirectory.objects.create(
        trigger=trigger, path=trigger.path, is_recursive=trigger.recursive, baseline_from=now, last_data_at=now
    )


def _try_baseline(trigger_id: int, saved_at: datetime) -> None:
    """Takes the baseline if this save has asked for one. If the listing fails, a later poll takes it."""
    directory = WatchedDirectory.objects.filter(pk=trigger_id, baseline_from=saved_at).first()
    if directory is None:
        return
    with suppress(PollError):
        listing = list_directory(directory.path, recursive=directory.is_recursive)
        take_baseline(directory, listing, is_late=False)


@transaction.atomic
def take_baseline(directory: WatchedDirectory, listing: Listing, *, is_late: bool) -> None:
    """Stores the listed files as old, so that they do not count as created.

    A baseline is late if the directory could not be listed when the trigger was saved.
    Then only the files' own timestamps can tell the old ones from those that have arrived since.
    """
    baseline_from = directory.baseline_from
    assert baseline_from
    # This matches no row if a poll or a save has just taken the same baseline.
    is_first = WatchedDirectory.objects.filter(pk=directory.pk, baseline_from=baseline_from).update(
        baseline_from=None,
        mount_point=listing.mount_point,
        root_inode=listing.root_inode,
        pending_baselines=dict.fromkeys(listing.errors, baseline_from.timestamp()),
    )
    if is_first:
        old_until_ns = baseline_from.timestamp() * 1e9 if is_late else math.inf
        known_paths = set(directory.files.values_list("path", flat=True))
        rows = []
        for path, file in listing.files.items():
            if directory.baseline_is_for_subdirectories and "/" not in path:
                continue
            if path not in known_paths and file.changed_ns <= old_until_ns:
                rows.append(_baseline_row(directory, path, file, baseline_from))
        WatchedFile.objects.bulk_create(rows, BATCH_SIZE)
    directory.refresh_from_db()


def take_pending_baselines(directory: WatchedDirectory, listing: Listing, prefixes: list[str]) -> None:
    """Takes the late baseline of subdirectories that could not be listed before. Call it in a transaction."""
    old_until_ns = {prefix: directory.pending_baselines[prefix] * 1e9 for prefix in prefixes}
    now = timezone.now()
    rows = []
    for path, file in listing.files.items():
        if any(path.startswith(prefix) and file.changed_ns <= limit for prefix, limit in old_until_ns.items()):
            rows.append(_baseline_row(directory, path, file, now))
    WatchedFile.objects.bulk_create(rows)


def _baseline_row(directory: WatchedDirectory, path: str, file: FileInfo, seen_since: datetime) -> WatchedFile:
    return WatchedFile(
        directory=directory, path=path, seen_version=file.version, seen_since=seen_since, stable_version=file.version
    )


def backlog_size(trigger: FileTrigger) -> int:
    """Counts the files that would get an event if the trigger were enabled now."""
    files = list_directory(trigger.path, recursive=trigger.recursive).files
    rows = {row.path: row for row in WatchedFile.objects.filter(directory=trigger.pk)}
    is_watched = WatchedDirectory.objects.filter(pk=trigger.pk).exists()
    if not is_watched and "exists" not in trigger.when:
        # All the files will be in the baseline.
        return 0
    count = 0
    for path, file in files.items():
        row = rows.get(path) or WatchedFile(path=path)
        if event_type_for(trigger, row, file.version):
            count += 1
    return count


def skip_backlog(trigger: FileTrigger) -> None:
    """Marks the files that are there now as handled, so that they get no event."""
    listing = list_directory(trigger.path, recursive=trigger.recursive)
    now = timezone.now()
    with transaction.atomic():
        directory = WatchedDirectory.objects.filter(pk=trigger.pk).first()
        if directory is None:
            directory = _start_watching(trigger, now)
            take_baseline(directory, listing, is_late=False)
        rows = {row.path: row for row in directory.files.all()}
        for path, file in listing.files.items():
            row = rows.get(path) or WatchedFile(directory=directory, path=path, seen_since=now)
            if event_type_for(trigger, row, file.version):
                row.seen_version = file.version
                row.stable_version = file.version
                row.handled_version = file.version
                row.event = None
                row.save()
