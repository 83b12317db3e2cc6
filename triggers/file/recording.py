"""Reads one file and records it as an event."""

import hashlib
import os
import tempfile
from pathlib import Path
from typing import IO

from django.conf import settings
from django.utils import timezone

from orchestrator.db.blobs import PART_SIZE, Blob
from orchestrator.incidents.models import Kind
from triggers.engine import incidents, intake
from triggers.engine.events import Event
from triggers.file.listing import FileInfo, Listing, file_name
from triggers.file.models import FileTrigger, SeenContent, WatchedDirectory, WatchedFile
from triggers.polling.runner import Poll


class FileChanged(Exception):
    """The file is no longer the one that was listed."""


def record_file(trigger: FileTrigger, row: WatchedFile, listing: Listing, event_type: str, poll: Poll) -> str:
    """Returns an error message if the file cannot be read. The next scan then tries it again."""
    file = listing.files[row.path]
    is_too_large = trigger.copy and file.size > settings.MAX_FILE_SIZE
    needs_content = trigger.copy or trigger.duplicates == "skip" or trigger.alert_duplicates

    # The content goes to a local file first, so that no transaction is open while a slow share is read.
    with tempfile.SpooledTemporaryFile(PART_SIZE) as content:
        sha256 = ""
        try:
            if needs_content and not is_too_large:
                sha256 = _read(file, copy_to=content if trigger.copy else None)
            if listing.stat_regular_file(file.os_path) != file:
                raise FileChanged
        except (FileChanged, FileNotFoundError):
            # This is not an error. The next scan sees the file as it is then.
            return ""
        except OSError as error:
            return f"{row.path} cannot be read: {error.strerror}."

        with poll.storing():
            event = None
            if is_too_large:
                _record_too_large(trigger, row, file)
            else:
                event = _record_event(trigger, row, file, event_type, sha256, content)
            _mark_handled(trigger, row, file, event)
    return ""


def _read(file: FileInfo, copy_to: IO[bytes] | None) -> str:
    """Returns the SHA-256 of the file's content."""
    digest = hashlib.sha256()
    with Path(file.os_path).open("rb") as source:
        # Since the listing, the file may have been replaced by a link to one outside the directory.
        if FileInfo.from_stat(file.os_path, os.fstat(source.fileno())) != file:
            raise FileChanged
        # The size limit ends the loop if the file keeps growing.
        while source.tell() <= file.size:
            chunk = source.read(PART_SIZE)
            if not chunk:
                break
            digest.update(chunk)
            if copy_to:
                copy_to.write(chunk)
    return digest.hexdigest()


def _event_key(row: WatchedFile, file: FileInfo) -> str:
    # The row's id gives a new key to a file that is removed and comes again.
    # The count gives a new key to a file that changes back to an earlier version.
    return f"{row.path}:{file.version}:{row.pk}.{row.event_count}"


def _record_too_large(trigger: FileTrigger, row: WatchedFile, file: FileInfo) -> None:
    limit = settings.MAX_FILE_SIZE // 2**20
    reason = f"The file is larger than {limit} MB. Turn off the trigger's copy setting to process such files."
    intake.fail(trigger, _event_key(row, file), reason, title=file_name(row.path))


def _record_event(
    trigger: FileTrigger, row: WatchedFile, file: FileInfo, event_type: str, sha256: str, content: IO[bytes]
) -> Event | None:
    """Returns None if the file is skipped as a duplicate, or its key has been recorded before."""
    key = _event_key(row, file)
    name = file_name(row.path)
    data = {
        "path": trigger.absolute_path(row.path),
        "name": name,
        "size": file.size,
        "modified": file.modified.isoformat(timespec="microseconds"),
        "event": event_type,
    }
    duplicate_note = _check_duplicate(trigger, name, sha256) if sha256 else ""
    if duplicate_note and trigger.duplicates == "skip":
        intake.skip(trigger, key, data, duplicate_note, title=name)
        return None
    files = []
    if trigger.copy:
        content.seek(0)
        files.append(intake.StoredFile(name, Blob.store(content)))
    return intake.record(trigger, key, data, title=name, files=files, note=duplicate_note)


def _check_duplicate(trigger: FileTrigger, name: str, sha256: str) -> str:
    """Remembers the content, and updates the incident about duplicates. Returns a note if the file is one."""
    first, is_new = SeenContent.objects.get_or_create(trigger=trigger, sha256=sha256, defaults={"name": name})
    if is_new:
        if trigger.alert_duplicates:
            incidents.resolve(trigger, "duplicate")
        return ""
    note = f"The file has the same content as {first.name}, which arrived earlier."
    if trigger.alert_duplicates:
        incidents.report(
            trigger, Kind.DUPLICATE_FILE, "duplicate", f"{trigger.name} got a duplicate file", f"{name}: {note}"
        )
    return note


def _mark_handled(trigger: FileTrigger, row: WatchedFile, file: FileInfo, event: Event | None) -> None:
    row.stable_version = file.version
    row.handled_version = file.version
    row.event_count += 1
    row.event = event if trigger.removes_files else None
    row.save()
    WatchedDirectory.objects.filter(pk=trigger.pk).update(last_data_at=timezone.now())
    if trigger.alert_no_data_after:
        incidents.resolve(trigger, "no-data")
