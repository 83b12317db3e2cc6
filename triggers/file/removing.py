"""Moves or deletes a file after its job has succeeded or its queue item has been stored."""

import itertools
import shutil
from pathlib import Path

from django.db.models import QuerySet

from triggers.engine.events import finished_its_data
from triggers.engine.models import AfterSuccess
from triggers.file import growth, open_files
from triggers.file.listing import FileInfo, Listing
from triggers.file.models import FileTrigger, WatchedFile
from triggers.file.sharing import OtherTriggers
from triggers.polling.runner import Poll


def files_to_move_or_delete(trigger: FileTrigger) -> QuerySet[WatchedFile]:
    if not trigger.removes_files:
        return WatchedFile.objects.none()
    return WatchedFile.objects.filter(finished_its_data("event"), directory=trigger.pk)


def move_or_delete(trigger: FileTrigger, listing: Listing, poll: Poll, *, former_root: str = "") -> list[str]:
    """Returns an error message for each file that could not be moved or deleted."""
    rows = list(files_to_move_or_delete(trigger).filter(former_root=former_root))
    if not rows:
        return []
    others = OtherTriggers(trigger)
    errors = []
    for row in rows:
        file = listing.files.get(row.path)
        if file is None or others.needing(row):
            continue
        if open_files.check(row, file, poll):
            errors.append(open_files.error_if_open_for_long(trigger, row))
            continue
        try:
            _remove_if_unchanged(trigger, row, file, listing, poll)
        except OSError as error:
            errors.append(f"{row.path} cannot be {trigger.removal_verb}: {error.strerror}.")
    return [error for error in errors if error]


def _remove_if_unchanged(trigger: FileTrigger, row: WatchedFile, file: FileInfo, listing: Listing, poll: Poll) -> None:
    """A file that has changed since its event is left in place, because no job has seen its new content."""
    stored = WatchedFile.objects.filter(pk=row.pk)
    current = listing.stat_regular_file(file.os_path)
    # After an edit, the files may be moved to the very directory that was watched before.
    is_in_place = trigger.after == AfterSuccess.MOVE and Path(trigger.move_to) == listing.root
    if current is None or current.version != row.handled_version or is_in_place:
        with poll.storing():
            stored.update(event=None)
        return
    path = Path(file.os_path)
    destination = None
    if trigger.after == AfterSuccess.DELETE:
        path.unlink()
    else:
        destination = _move_without_overwriting(path, Path(trigger.move_to, path.relative_to(listing.root)))
    with poll.storing():
        # The row goes now, so that a file with the same name is new even if it comes before the next scan.
        stored.delete()
        if destination:
            growth.remember_moved_file(row, destination)


def _move_without_overwriting(source: Path, destination: Path) -> Path:
    """If `a.csv` exists already, the file becomes `a (1).csv`. Returns its new path."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    target = _reserve_name(destination)
    try:
        shutil.move(source, target)
    except OSError:
        target.unlink(missing_ok=True)
        raise
    return target


def _reserve_name(destination: Path) -> Path:
    """Creates an empty file, so that the move cannot replace a file that appears meanwhile."""
    target = destination
    for number in itertools.count(1):
        try:
            target.touch(exist_ok=False)
            break
        except FileExistsError:
            target = destination.with_stem(f"{destination.stem} ({number})")
    return target
