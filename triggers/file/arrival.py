"""Tells from their timestamps when files arrived. They are used only where no scan has seen the files arrive."""

import sys
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from triggers.file.listing import FileInfo, Listing

# A file server's clock may be this far behind.
CLOCK_TOLERANCE = timedelta(minutes=5)


class Arrivals:
    """A listing, with the times at which its files arrived. It reads the disk, so create it outside a transaction."""

    def __init__(self, listing: Listing) -> None:
        self.listing = listing
        self._changed_at = {path: changed_at(file) for path, file in listing.files.items()}
        # The timestamps of a file do not change when its directory is moved in.
        self._moved_at: dict[str, float] = {}
        for path in listing.files:
            for directory in _subdirectories_above(path):
                if directory not in self._moved_at:
                    self._moved_at[directory] = _moved_at(listing.root / directory)

    def is_later(self, path: str, unix_time: float) -> bool:
        return self._changed_at[path] > unix_time

    def may_have_arrived_since(self, path: str, since: datetime) -> bool:
        """False only if every timestamp says that the file was there before."""
        times = [self._changed_at[path], self.listing.files[path].modified_ns / 1e9]
        times += [self._moved_at[directory] for directory in _subdirectories_above(path)]
        return max(times) >= (since - CLOCK_TOLERANCE).timestamp()


def changed_at(file: FileInfo) -> float:
    """The Unix time at which the file was last written, copied or moved."""
    if sys.platform == "win32":
        from triggers.file import windows

        # On Windows, `st_ctime` is the creation time, which a file keeps when it is moved or overwritten.
        return max(file.changed_ns, windows.change_time_ns(file.os_path)) / 1e9
    return file.changed_ns / 1e9


def _subdirectories_above(relative_path: str) -> list[str]:
    """Returns "a" and "a/b" for "a/b/c.pdf"."""
    names = relative_path.split("/")
    return ["/".join(names[:depth]) for depth in range(1, len(names))]


def _moved_at(directory: Path) -> float:
    """Returns 0 if nothing shows that the directory was moved."""
    with suppress(OSError):
        status = directory.stat()
        # A new file in the directory changes both times. A move changes only the first.
        if status.st_ctime_ns > status.st_mtime_ns:
            return status.st_ctime
    return 0
