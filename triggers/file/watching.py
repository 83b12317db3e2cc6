"""Compares a folder with what is stored of each path. Notifications miss shares and downtime, so it scans."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any

from django.db import transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from orchestrator.notation import format_duration
from triggers.core import health
from triggers.core.polling import PollError, Visit
from triggers.file import taking
from triggers.file.listing import Listing, is_wanted, list_folder
from triggers.file.models import FileTrigger, WatchedFile, WatchedFolder

PORTION = 500
# Excel saves by renaming, so a file may be missing for an instant.
SECOND_LOOK_AFTER = 0.3


def follow_edit(trigger: FileTrigger) -> None:
    folder = WatchedFolder.objects.filter(pk=trigger.pk).first()
    if folder and folder.path != trigger.path:
        folder.delete()
        folder = None
    now = timezone.now()
    if trigger.enabled and folder is None:
        WatchedFolder.objects.create(
            trigger=trigger, path=trigger.path, is_recursive=trigger.recursive, baseline_from=now, last_data_at=now
        )
    elif folder and folder.is_recursive != trigger.recursive:
        folder.is_recursive, folder.baseline_is_for_subfolders = trigger.recursive, folder.baseline_from is None
        folder.baseline_from = folder.baseline_from or now
        folder.save()
    trigger.poll_soon()
    transaction.on_commit(partial(_try_baseline, trigger.pk, now), robust=True)


def _try_baseline(trigger_id: int, asked_at: datetime) -> None:
    for folder in WatchedFolder.objects.filter(pk=trigger_id, baseline_from=asked_at):
        with suppress(PollError):
            _take_baseline(folder, list_folder(folder.path, recursive=folder.is_recursive), is_late=False)


@transaction.atomic
def _take_baseline(folder: WatchedFolder, listing: Listing, *, is_late: bool) -> None:
    """If the folder could not be listed on enabling, only the files' own times can tell old from new."""
    assert folder.baseline_from
    limit = folder.baseline_from.timestamp() * 1e9 if is_late else math.inf
    place = {"mount_point": listing.mount_point, "root_id": listing.root_id}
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
        WatchedFile.objects.bulk_create(old, PORTION)
    folder.refresh_from_db()


def skip_backlog(trigger: FileTrigger) -> None:
    """What is there now counts as dealt with."""
    listing, now = list_folder(trigger.path, recursive=trigger.recursive), timezone.now()
    with transaction.atomic():
        for folder in WatchedFolder.objects.filter(pk=trigger.pk):
            rows = {row.path: row for row in folder.files.all()}
            for path, file in listing.files.items():
                row = rows.get(path) or WatchedFile(folder=folder, path=path, seen_since=now)
                if _happening(trigger, row, file.version):
                    row.seen = row.settled = row.fired = file.version
                    row.event = None
                    row.save()


def backlog(trigger: FileTrigger) -> int:
    files = list_folder(trigger.path, recursive=trigger.recursive).files
    rows = {row.path: row for row in WatchedFile.objects.filter(folder=trigger.pk)}
    if not WatchedFolder.objects.filter(pk=trigger.pk).exists() and "exists" not in trigger.when:
        return 0
    return sum(
        bool(_happening(trigger, rows.get(path) or WatchedFile(path=path), file.version))
        for path, file in files.items()
    )


def _happening(trigger: FileTrigger, row: Any, version: str) -> str:
    happened = {
        "created": not row.settled,
        "modified": row.settled not in {"", version},
        "exists": row.fired != version,
    }
    found = next((word for word, has in happened.items() if has and word in trigger.when), "")
    return found if found and is_wanted(row.path, trigger.include, trigger.exclude) else ""


def poll(trigger: FileTrigger, visit: Visit) -> None:
    folder = WatchedFolder.objects.filter(pk=trigger.pk, path=trigger.path).first()
    looks = visit.looks and trigger.is_listening
    if folder is None or not (looks or taking.to_put_away(trigger).exists()):
        visit.has_rested = not trigger.is_listening
        return
    if looks:
        _check_for_silence(trigger, folder)
    listing = list_folder(trigger.path, recursive=trigger.recursive)
    if folder.baseline_from:
        _take_baseline(folder, listing, is_late=True)
    if folder.mount_point not in {"", listing.mount_point}:
        raise PollError(
            f"{trigger.path} is now on {listing.mount_point}, not {folder.mount_point}. If that is meant, press Reset."
        )
    problems = list(listing.failed.values())
    if looks:
        problems += Scan(trigger, folder, listing, visit).run()
    problems += taking.put_away(trigger, listing, visit)
    if problems:
        raise PollError(" ".join(problems[:3]))


def _check_for_silence(trigger: FileTrigger, folder: WatchedFolder) -> None:
    if limit := trigger.alert_no_data_after:
        since = max(filter(None, [folder.last_data_at, trigger.state.awake_since, trigger.starts_at]))
        if trigger.opening.open_time(since, timezone.now(), enough=limit) >= limit:
            health.alert(trigger, "no-data", f"No file has come for {trigger.name} in {format_duration(limit)}")


class Scan:
    def __init__(self, trigger: FileTrigger, folder: WatchedFolder, listing: Listing, visit: Visit) -> None:
        self.trigger, self.folder, self.listing, self.visit = trigger, folder, listing, visit
        self.now = timezone.now()

    def run(self) -> list[str]:
        rows = self._rows_that_differ()
        ready = [row for row in rows if self._is_stable(row)]
        due = sorted(
            ((row, word) for row in ready if (word := _happening(self.trigger, row, row.seen))),
            key=lambda pair: (self.listing.files[pair[0].path].modified_ns, pair[0].path),
        )
        firing = {row.pk for row, _ in due}
        self._in_portions(
            [row.pk for row in ready if row.pk not in firing], lambda rows: rows.update(settled=F("seen"))
        )
        problems = (taking.take(self.trigger, row, self.listing, word, self.visit) for row, word in due)
        return [problem for problem in problems if problem]

    def _rows_that_differ(self) -> list[WatchedFile]:
        """Brings the rows up to date with the listing, and returns those that may have something to fire."""
        files, trigger = self.listing.files, self.trigger
        differing, missing, known = [], {}, set()
        columns = [field.attname for field in WatchedFile._meta.concrete_fields]
        for values in self.folder.files.values_list(*columns, named=True):
            known.add(values.path)
            if (file := files.get(values.path)) is None:
                missing[values.path] = values
            elif (
                values.is_away
                or not values.seen == values.settled == file.version
                or ("exists" in trigger.when and _happening(trigger, values, file.version))
            ):
                differing.append(WatchedFile.from_db("default", columns, values))
        self._forget(missing)
        changed = [row for row in differing if row.is_away or row.seen != files[row.path].version]
        new = [
            WatchedFile(folder=self.folder, path=path, seen=files[path].version, seen_since=self.now)
            for path in files.keys() - known
        ]
        if changed or new:
            with self.visit.storing():
                for row in changed:
                    if row.seen != (version := files[row.path].version):
                        row.seen, row.seen_since, row.settled = version, self.now, "" if row.is_away else row.settled
                    row.is_away = False
                WatchedFile.objects.bulk_update(changed, ["seen", "seen_since", "settled", "is_away"], 100)
                WatchedFile.objects.bulk_create(new, PORTION)
        return differing + new

    def _forget(self, missing: dict[str, Any]) -> None:
        was_replaced = (self.folder.root_id, self.folder.mount_point) != (
            self.listing.root_id,
            self.listing.mount_point,
        )
        gone = {path: row.id for path, row in missing.items() if not row.is_away and self.listing.knows_of(path)}
        if was_replaced:
            self._in_portions(list(gone.values()), lambda rows: rows.update(is_away=True))
            WatchedFolder.objects.filter(pk=self.folder.pk).update(
                root_id=self.listing.root_id, mount_point=self.listing.mount_point
            )
        elif gone:
            time.sleep(SECOND_LOOK_AFTER)
            # Also that the folder is still there: it may have gone away in the middle of the listing.
            again = list_folder(self.trigger.path, recursive=self.trigger.recursive)
            if (again.root_id, again.mount_point) == (self.listing.root_id, self.listing.mount_point):
                ids = [row_id for path, row_id in gone.items() if path not in again.files and again.knows_of(path)]
                self._in_portions(ids, lambda rows: rows.delete())

    def _in_portions(self, ids: list[int], change: Callable[[QuerySet[WatchedFile]], object]) -> None:
        for start in range(0, len(ids), PORTION):
            with self.visit.storing():
                change(WatchedFile.objects.filter(pk__in=ids[start : start + PORTION]))

    def _is_stable(self, row: WatchedFile) -> bool:
        if not self.listing.files[row.path].size and not self.trigger.allow_empty:
            return False
        stable_at: datetime = row.seen_since + self.trigger.stable_for
        if stable_at > self.now:
            self.visit.again_at = min(stable_at, self.visit.again_at or stable_at)
        return stable_at <= self.now
