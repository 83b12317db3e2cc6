"""Compares a listing with the stored row of each file, and records an event for what is new.

File system notifications are not used. They do not work on shares, and miss what happens while the server is down.
"""

import time
from collections.abc import Iterator
from typing import Protocol

from django.db.models import F, QuerySet
from django.utils import timezone

from triggers.file.listing import Listing, is_included, list_directory
from triggers.file.models import FileTrigger, WatchedDirectory, WatchedFile
from triggers.file.recording import record_file
from triggers.polling.runner import Poll

BATCH_SIZE = 500
UPDATE_BATCH_SIZE = 100
# Excel saves by renaming, so a file can be missing for an instant.
# It counts as deleted only if it is still missing this many seconds later.
MISSING_FILE_DELAY = 0.3


class FileHistory(Protocol):
    """A `WatchedFile`, or a named tuple with its columns."""

    path: str
    stable_version: str
    handled_version: str


def event_type_for(trigger: FileTrigger, history: FileHistory, version: str) -> str:
    """Returns "created", "modified" or "exists" if this version of a file should get an event, otherwise ""."""
    is_new = not history.stable_version
    is_modified = not is_new and history.stable_version != version
    # If the trigger removes its files, other content under a known name is a new file,
    # even though no scan has seen the name unused in between.
    if is_modified and trigger.removes_files and "modified" not in trigger.when:
        is_new = True

    if is_new and "created" in trigger.when:
        event_type = "created"
    elif is_modified and "modified" in trigger.when:
        event_type = "modified"
    elif history.handled_version != version and "exists" in trigger.when:
        event_type = "exists"
    else:
        return ""
    return event_type if is_included(history.path, trigger.include, trigger.exclude) else ""


class Scan:
    def __init__(self, trigger: FileTrigger, directory: WatchedDirectory, listing: Listing, poll: Poll) -> None:
        self.trigger = trigger
        self.directory = directory
        self.listing = listing
        self.poll = poll
        self.now = timezone.now()

    def run(self) -> list[str]:
        """Returns an error message for each file that could not be read."""
        with_event: list[tuple[WatchedFile, str]] = []
        ids_without_event: list[int] = []
        for row in self._update_rows():
            if not self._check_stable(row):
                continue
            event_type = event_type_for(self.trigger, row, row.seen_version)
            if event_type:
                with_event.append((row, event_type))
            else:
                ids_without_event.append(row.pk)

        for batch in _batches(ids_without_event):
            with self.poll.storing():
                batch.update(stable_version=F("seen_version"))

        with_event.sort(key=lambda pair: self._oldest_first(pair[0]))
        errors = []
        for row, event_type in with_event:
            error = record_file(self.trigger, row, self.listing, event_type, self.poll)
            if error:
                errors.append(error)
        return errors

    def _oldest_first(self, row: WatchedFile) -> tuple[int, str]:
        return self.listing.files[row.path].modified_ns, row.path

    def _update_rows(self) -> list[WatchedFile]:
        """Brings the rows up to date with the listing. Returns the rows that may need an event."""
        files = self.listing.files
        fires_on_exists = "exists" in self.trigger.when
        known_paths: set[str] = set()
        missing: dict[str, int] = {}
        candidates: list[WatchedFile] = []

        # A directory can have a million unchanged files, so the rows are read as tuples.
        # Only the few that need work become model instances.
        columns = [field.attname for field in WatchedFile._meta.concrete_fields]
        for values in self.directory.files.values_list(*columns, named=True):
            known_paths.add(values.path)
            file = files.get(values.path)
            if file is None:
                if not values.is_unreachable:
                    missing[values.path] = values.id
                continue
            version = file.version
            is_unchanged = values.seen_version == values.stable_version == version and not values.is_unreachable
            if not is_unchanged or (fires_on_exists and event_type_for(self.trigger, values, version)):
                candidates.append(WatchedFile.from_db("default", columns, values))

        self._handle_missing(missing)
        new_rows = [
            WatchedFile(directory=self.directory, path=path, seen_version=files[path].version, seen_since=self.now)
            for path in files.keys() - known_paths
        ]
        changed_rows = [row for row in candidates if row.is_unreachable or row.seen_version != files[row.path].version]
        if changed_rows or new_rows:
            with self.poll.storing():
                self._save_changes(changed_rows)
                WatchedFile.objects.bulk_create(new_rows, BATCH_SIZE)
        return candidates + new_rows

    def _save_changes(self, rows: list[WatchedFile]) -> None:
        for row in rows:
            version = self.listing.files[row.path].version
            if row.seen_version != version:
                row.seen_version = version
                row.seen_since = self.now
                if row.is_unreachable:
                    # The file that has come back is not the one that disappeared, so it counts as created.
                    row.stable_version = ""
            row.is_unreachable = False
        fields = ["seen_version", "seen_since", "stable_version", "is_unreachable"]
        WatchedFile.objects.bulk_update(rows, fields, UPDATE_BATCH_SIZE)

    def _handle_missing(self, missing: dict[str, int]) -> None:
        """`missing` has the row id of each path that is not in the listing."""
        missing = {path: row_id for path, row_id in missing.items() if self.listing.covers(path)}
        if not self.listing.has_root(self.directory.mount_point, self.directory.root_inode):
            self._mark_unreachable(list(missing.values()))
        elif missing:
            self._delete_if_still_missing(missing)

    def _mark_unreachable(self, ids: list[int]) -> None:
        """The directory itself has been replaced, so its files may come back."""
        for batch in _batches(ids):
            with self.poll.storing():
                batch.update(is_unreachable=True)
        WatchedDirectory.objects.filter(pk=self.directory.pk).update(
            root_inode=self.listing.root_inode, mount_point=self.listing.mount_point
        )

    def _delete_if_still_missing(self, missing: dict[str, int]) -> None:
        time.sleep(MISSING_FILE_DELAY)
        second = list_directory(self.trigger.path, recursive=self.trigger.recursive)
        # The files may be missing because the share was unmounted in the middle of the first listing.
        if not second.has_root(self.listing.mount_point, self.listing.root_inode):
            return
        ids = [row_id for path, row_id in missing.items() if path not in second.files and second.covers(path)]
        for batch in _batches(ids):
            with self.poll.storing():
                batch.delete()

    def _check_stable(self, row: WatchedFile) -> bool:
        """Whether the file has been unchanged for `stable_for`. If not, it asks for a poll when that time is over."""
        if self.listing.files[row.path].size == 0 and not self.trigger.allow_empty:
            return False
        stable_at = row.seen_since + self.trigger.stable_for
        if stable_at > self.now:
            self.poll.poll_again_by(stable_at)
            return False
        return True


def _batches(ids: list[int]) -> Iterator[QuerySet[WatchedFile]]:
    for start in range(0, len(ids), BATCH_SIZE):
        yield WatchedFile.objects.filter(pk__in=ids[start : start + BATCH_SIZE])
