"""Reads the content of one file, and describes the file for its event."""

import hashlib
import os
from pathlib import Path
from typing import IO

from django.conf import settings

from orchestrator.db.blobs import PART_SIZE
from orchestrator.text.json_value import JsonValue
from triggers.file.listing import FileInfo
from triggers.file.models import FileTrigger, WatchedFile
from triggers.file.patterns import file_name


class FileChanged(Exception):
    """The file is no longer the one that was listed."""


def read(file: FileInfo, copy_to: IO[bytes] | None) -> str:
    """Returns the SHA-256 of the file's content."""
    digest = hashlib.sha256()
    with Path(file.os_path).open("rb") as source:
        # Since the listing, the file may have been replaced by a link to one outside the directory.
        if not file.is_same_as(os.fstat(source.fileno())):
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


def why_too_large(trigger: FileTrigger, file: FileInfo) -> str:
    if not trigger.copy or file.size <= settings.MAX_FILE_SIZE:
        return ""
    limit = settings.MAX_FILE_SIZE // 2**20
    return f"The file is larger than {limit} MB. Turn off the trigger's copy setting to process such files."


def event_data(trigger: FileTrigger, row: WatchedFile, file: FileInfo, event_type: str) -> dict[str, JsonValue]:
    return {
        "path": trigger.absolute_path(row),
        "name": file_name(row.path),
        "size": file.size,
        "modified": file.modified.isoformat(timespec="microseconds"),
        "event": event_type,
    }


def event_key(row: WatchedFile, version: str, event_count: int) -> str:
    # The row's id gives a new key to a file that is removed and comes again.
    # The count gives a new key to a file that changes back to an earlier version.
    return f"{row.path}:{version}:{row.pk}.{event_count}"
