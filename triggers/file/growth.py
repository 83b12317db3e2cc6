"""Notices a file that grows after it was taken. Its event then has only the first part of it."""

import hashlib
import os
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from django.utils import timezone

from orchestrator.incidents.models import Kind
from triggers.engine import incidents
from triggers.file.listing import Listing, path_to_text
from triggers.file.models import FileTrigger, MovedFile, WatchedFile
from triggers.polling.runner import Poll

TAIL_SIZE = 4096
# A program that has a file open goes on writing to it after a move.
CHECK_MOVED_FILES_FOR = timedelta(minutes=15)


def tail_digest(os_path: str, size: int) -> str:
    """The digest of the last bytes before `size`, or "" if they cannot be read.

    It tells a file that has grown from a larger one with the same name.
    The start of a file would not, because many formats rewrite their header when they are finished.
    """
    start = max(0, size - TAIL_SIZE)
    try:
        with Path(os_path).open("rb") as file:
            file.seek(start)
            return hashlib.sha256(file.read(size - start)).hexdigest()
    except OSError:
        return ""


def check_changed_file(trigger: FileTrigger, row: WatchedFile, listing: Listing, poll: Poll) -> None:
    file = listing.files[row.path]
    taken_size = row.taken_size
    if taken_size is None or file.size <= taken_size:
        return
    has_grown = not trigger.selection.expects_changes and _continues(file.os_path, taken_size, row.taken_tail)
    with poll.storing():
        row.taken_size = None
        row.save(update_fields=["taken_size"])
        if not has_grown:
            return
        if trigger.removes_files:
            advice = "The whole file gets a new event when it is finished."
        else:
            advice = "To run the whole file, move it out of the directory, and back after the next scan."
        _report(trigger, f"{row.pk}.{row.event_count}", file.os_path, taken_size, file.size, advice)


def remember_moved_file(row: WatchedFile, destination: Path) -> None:
    if row.taken_size is not None:
        MovedFile.objects.create(
            directory_id=row.directory_id, os_path=os.fsencode(destination), size=row.taken_size, tail=row.taken_tail
        )


def check_moved_files(trigger: FileTrigger, poll: Poll) -> None:
    expired_before = timezone.now() - CHECK_MOVED_FILES_FOR
    moved_files = MovedFile.objects.filter(directory=trigger.pk)
    has_expired = False
    for moved in moved_files:
        has_expired = has_expired or moved.moved_at < expired_before
        os_path = os.fsdecode(bytes(moved.os_path))
        size = 0
        # Another program may have taken the file away.
        with suppress(OSError):
            size = Path(os_path).stat().st_size
        if size > moved.size and _continues(os_path, moved.size, moved.tail):
            with poll.storing():
                advice = "To run the whole file, move it back to the watched directory when it is finished."
                _report(trigger, f"moved-{moved.pk}", os_path, moved.size, size, advice)
                moved.delete()
    if has_expired:
        with poll.storing():
            moved_files.filter(moved_at__lt=expired_before).delete()


def _continues(os_path: str, taken_size: int, taken_tail: str) -> bool:
    """If the content could not be read then or now, a larger size is enough."""
    tail = tail_digest(os_path, taken_size)
    return not tail or not taken_tail or tail == taken_tail


def _report(trigger: FileTrigger, file_id: str, os_path: str, taken_size: int, size: int, advice: str) -> None:
    path = Path(path_to_text(os_path))
    detail = (
        f"{path} had {taken_size:,} bytes when it was taken, and has grown to {size:,}. "
        f"Check what was done with the first part. {advice} "
        "To prevent this, make stable_for longer than the pauses of the program that writes the files."
    )
    title = f"{path.name} grew after {trigger.name} had taken it"
    incidents.report(trigger, Kind.FILE_GREW, f"file-grew:{file_id}", title, detail)
