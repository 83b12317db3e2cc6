"""Moves or deletes a file after its job has succeeded or its queue item has been stored."""

import itertools
import shutil
from pathlib import Path

from django.db.models import QuerySet

from robots.models import Status
from triggers.engine.events import finished_its_data
from triggers.engine.models import AfterSuccess
from triggers.engine.state import with_state
from triggers.file.listing import FileInfo, Listing, is_included
from triggers.file.models import FileTrigger, WatchedFile
from triggers.polling.runner import Poll


def files_to_move_or_delete(trigger: FileTrigger) -> QuerySet[WatchedFile]:
    if not trigger.removes_files:
        return WatchedFile.objects.none()
    return WatchedFile.objects.filter(finished_its_data("event"), directory=trigger.pk)


def move_or_delete(trigger: FileTrigger, listing: Listing, poll: Poll) -> list[str]:
    """Returns an error message for each file that could not be moved or deleted."""
    errors = []
    for row in files_to_move_or_delete(trigger):
        file = listing.files.get(row.path)
        if file is None or _is_needed_by_another_trigger(trigger, row):
            continue
        try:
            was_removed = _remove_if_unchanged(trigger, row, file, listing)
        except OSError as error:
            action = "deleted" if trigger.after == AfterSuccess.DELETE else "moved"
            errors.append(f"{row.path} cannot be {action}: {error.strerror}.")
            continue
        with poll.storing():
            if was_removed:
                # The row goes now, so that a file with the same name is new even if it comes before the next scan.
                WatchedFile.objects.filter(pk=row.pk).delete()
            else:
                WatchedFile.objects.filter(pk=row.pk).update(event=None)
    return errors


def _remove_if_unchanged(trigger: FileTrigger, row: WatchedFile, file: FileInfo, listing: Listing) -> bool:
    """A file that has changed since its event is left in place, because no job has seen its new content."""
    current = listing.stat_regular_file(file.os_path)
    if current is None or current.version != row.handled_version:
        return False
    path = Path(file.os_path)
    if trigger.after == AfterSuccess.DELETE:
        path.unlink()
    else:
        _move_without_overwriting(path, Path(trigger.move_to, path.relative_to(listing.root)))
    return True


def _move_without_overwriting(source: Path, destination: Path) -> None:
    """If `a.csv` exists already, the file becomes `a (1).csv`."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    for number in itertools.count():
        target = destination.with_stem(f"{destination.stem} ({number})") if number else destination
        try:
            # An empty file reserves the name, so that the move cannot replace a file that appears meanwhile.
            target.touch(exist_ok=False)
        except FileExistsError:
            continue
        try:
            shutil.move(source, target)
        except OSError:
            target.unlink(missing_ok=True)
            raise
        return


def _is_needed_by_another_trigger(trigger: FileTrigger, row: WatchedFile) -> bool:
    others = FileTrigger.objects.filter(path=trigger.path, watched__isnull=False).exclude(pk=trigger.pk)
    return any(_watches(other, row.path) and not _has_finished_with(other, row) for other in with_state(others))


def _watches(trigger: FileTrigger, relative_path: str) -> bool:
    if trigger.is_over:
        return False
    if "/" in relative_path and not trigger.recursive:
        return False
    return is_included(relative_path, trigger.include, trigger.exclude)


def _has_finished_with(other: FileTrigger, row: WatchedFile) -> bool:
    # A trigger that is slower or paused may not have seen this version yet.
    same_version = WatchedFile.objects.filter(directory=other.pk, path=row.path, stable_version=row.handled_version)
    if not same_version.exists():
        return False
    if other.copy:
        return True
    # Without a copy, the other trigger's job reads the file itself. The file must stay until that job succeeds.
    events = other.events.filter(data__path=other.absolute_path(row.path)).order_by("-at", "-pk")
    event = events.defer("data").select_related("job").first()
    if event is None:
        return True
    if event.due_at:  # The event is still waiting for a job.
        return False
    return event.job is None or event.job.status == Status.SUCCEEDED
