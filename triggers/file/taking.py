"""Makes an event of one file, and later moves or deletes the file."""

import hashlib
import os
import shutil
import tempfile
from itertools import count
from pathlib import Path
from typing import IO, Any

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from orchestrator.db.blobs import PART_SIZE, Blob
from robots.models import Status
from triggers.engine import alerting, intake
from triggers.engine.events import finished_its_data
from triggers.engine.models import AfterSuccess
from triggers.engine.state import with_state
from triggers.file.listing import Found, Listing, is_wanted, readable
from triggers.file.models import FileTrigger, SeenContent, WatchedFile, WatchedFolder
from triggers.polling.runner import Poll


def take(trigger: FileTrigger, row: WatchedFile, listing: Listing, happening: str, visit: Poll) -> str:
    """Returns why it could not be read. It is then tried again at the next scan."""
    file, name = listing.files[row.path], row.path.rpartition("/")[2]
    is_too_large = trigger.copy and file.size > settings.MAX_FILE_SIZE
    needs_content = not is_too_large and (trigger.copy or trigger.duplicates == "skip" or trigger.alert_duplicates)
    # The row's id makes a file that is removed and comes again new, and the count one that changes back.
    key = f"{row.path}:{file.version}:{row.pk}.{row.firings}"
    # By way of a local file, since reading a share must not keep a transaction open.
    with tempfile.SpooledTemporaryFile(PART_SIZE) as content:
        try:
            sha256 = _read(file, content if trigger.copy else None) if needs_content else ""
            if sha256 is None or listing.regular_file(file.real_path) != file:
                return ""  # It has changed since it was listed.
        except FileNotFoundError:
            return ""
        except OSError as error:
            return f"{row.path} cannot be read: {error.strerror}."
        data = {
            "path": _whole_path(trigger, row),
            "name": name,
            "size": file.size,
            "modified": file.modified.isoformat(timespec="microseconds"),
            "event": happening,
        }
        with visit.storing():
            if is_too_large:
                limit = settings.MAX_FILE_SIZE // 2**20
                intake.fail(trigger, key, f"It is larger than {limit} MB. Turn copy off for such files.", title=name)
                row.event = None
            else:
                row.event = _record(trigger, key, data, sha256, content)
            row.settled, row.fired, row.firings = file.version, file.version, row.firings + 1
            row.event = row.event if trigger.after != AfterSuccess.LEAVE else None
            row.save()
            WatchedFolder.objects.filter(pk=trigger.pk).update(last_data_at=timezone.now())
            if trigger.alert_no_data_after:
                alerting.resolve(trigger, "no-data")
    return ""


def _read(file: Found, copy: IO[bytes] | None) -> str | None:
    digest = hashlib.sha256()
    with Path(file.real_path).open("rb") as source:
        if Found.of(file.real_path, os.fstat(source.fileno())) != file:  # A link may have taken its place.
            return None
        while source.tell() <= file.size and (part := source.read(PART_SIZE)):
            digest.update(part)
            if copy:
                copy.write(part)
    return digest.hexdigest()


def _record(trigger: FileTrigger, key: str, data: dict[str, Any], sha256: str, content: IO[bytes]) -> Any:
    name, note = data["name"], ""
    if sha256:
        first, is_new = SeenContent.objects.get_or_create(trigger=trigger, sha256=sha256, defaults={"name": name})
        note = "" if is_new else f"It has the same content as {first.name}, which came earlier."
    if trigger.alert_duplicates and note:
        alerting.alert(trigger, "duplicate", f"{trigger.name} got a duplicate file", f"{name}: {note}")
    elif trigger.alert_duplicates:
        alerting.resolve(trigger, "duplicate")
    if note and trigger.duplicates == "skip":
        intake.skip(trigger, key, data, note, title=name)
        return None
    content.seek(0)
    files = [intake.StoredFile(name, Blob.store(content))] if trigger.copy else []
    return intake.record(trigger, key, data, title=name, files=files, note=note)


def files_to_move_or_delete(trigger: FileTrigger) -> QuerySet[WatchedFile]:
    rows = WatchedFile.objects.filter(finished_its_data("event"), folder=trigger.pk)
    return rows.none() if trigger.after == AfterSuccess.LEAVE else rows


def move_or_delete(trigger: FileTrigger, listing: Listing, visit: Poll) -> list[str]:
    problems = []
    for row in files_to_move_or_delete(trigger):
        file = listing.files.get(row.path)
        if file is None or _another_trigger_needs(trigger, row):
            continue
        try:
            now = listing.regular_file(file.real_path)
            is_unchanged = now is not None and now.version == row.fired
            if is_unchanged and trigger.after == AfterSuccess.DELETE:
                Path(file.real_path).unlink()
            elif is_unchanged:
                _move(Path(file.real_path), Path(trigger.move_to, Path(file.real_path).relative_to(listing.root)))
        except OSError as error:
            problems.append(f"{row.path} cannot be {trigger.after}d: {error.strerror}.")
            continue
        with visit.storing():
            rows = WatchedFile.objects.filter(pk=row.pk)
            # Forgotten at once, so that another file of the same name is new even before the next scan.
            rows.delete() if is_unchanged else rows.update(event=None)
    return problems


def _another_trigger_needs(trigger: FileTrigger, row: WatchedFile) -> bool:
    others = FileTrigger.objects.filter(path=trigger.path, watched__isnull=False).exclude(pk=trigger.pk)
    return any(
        not other.is_over
        and (other.recursive or "/" not in row.path)
        and is_wanted(row.path, other.include, other.exclude)
        and not _is_done_with(other, row)
        for other in with_state(others)
    )


def _is_done_with(trigger: FileTrigger, row: WatchedFile) -> bool:
    """A slower or paused trigger has yet to see it. Without a copy, its job needs the file itself."""
    if not WatchedFile.objects.filter(folder=trigger.pk, path=row.path, settled=row.fired).exists():
        return False
    if trigger.copy:
        return True
    latest = trigger.events.filter(data__path=_whole_path(trigger, row)).order_by("-at", "-pk")
    event = latest.defer("data").select_related("job").first()
    return event is None or not (event.due_at or (event.job and event.job.status != Status.SUCCEEDED))


def _whole_path(trigger: FileTrigger, row: WatchedFile) -> str:
    return readable(str(Path(trigger.path, row.path)))


def _move(source: Path, wanted: Path) -> None:
    wanted.parent.mkdir(parents=True, exist_ok=True)
    for number in count():
        target = wanted.with_stem(f"{wanted.stem} ({number})") if number else wanted
        try:
            target.touch(exist_ok=False)  # Takes the name, so that nobody else's file is replaced.
        except FileExistsError:
            continue
        try:
            shutil.move(source, target)
        except OSError:
            target.unlink(missing_ok=True)
            raise
        return
