"""Compares a listing with what is stored of each path. Notifications miss shares and downtime, so it scans."""

import time
from collections.abc import Callable
from datetime import datetime
from typing import Any

from django.db.models import F, QuerySet
from django.utils import timezone

from triggers.engine.models import AfterSuccess
from triggers.file import taking
from triggers.file.listing import Listing, is_wanted, list_folder
from triggers.file.models import FileTrigger, WatchedFile, WatchedFolder
from triggers.polling.runner import Poll

BATCH_SIZE = 500
# Excel saves by renaming, so a file may be missing for an instant.
SECOND_LOOK_AFTER = 0.3


def happening_of(trigger: FileTrigger, row: Any, version: str) -> str:
    has_changed = row.settled not in {"", version}
    # Where files are taken away, another under a known name has arrived, though no scan saw the name free.
    is_new = not row.settled or (has_changed and trigger.after != AfterSuccess.LEAVE and "modified" not in trigger.when)
    happened = {"created": is_new, "modified": has_changed, "exists": row.fired != version}
    found = next((word for word, has in happened.items() if has and word in trigger.when), "")
    return found if found and is_wanted(row.path, trigger.include, trigger.exclude) else ""


class Scan:
    def __init__(self, trigger: FileTrigger, folder: WatchedFolder, listing: Listing, visit: Poll) -> None:
        self.trigger, self.folder, self.listing, self.visit = trigger, folder, listing, visit
        self.now = timezone.now()

    def run(self) -> list[str]:
        rows = self._rows_that_differ()
        ready = [row for row in rows if self._is_stable(row)]
        due = sorted(
            ((row, word) for row in ready if (word := happening_of(self.trigger, row, row.seen))),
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
                or ("exists" in trigger.when and happening_of(trigger, values, file.version))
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
                WatchedFile.objects.bulk_create(new, BATCH_SIZE)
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
        for start in range(0, len(ids), BATCH_SIZE):
            with self.visit.storing():
                change(WatchedFile.objects.filter(pk__in=ids[start : start + BATCH_SIZE]))

    def _is_stable(self, row: WatchedFile) -> bool:
        if not self.listing.files[row.path].size and not self.trigger.allow_empty:
            return False
        stable_at: datetime = row.seen_since + self.trigger.stable_for
        if stable_at > self.now:
            self.visit.again_at = min(stable_at, self.visit.again_at or stable_at)
        return stable_at <= self.now
