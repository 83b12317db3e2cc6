"""What a folder holds just now. No database."""

import os
import stat
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from orchestrator.outbound.errors import PollError
from orchestrator.text.strings import fold, matches_mask

UNFINISHED = ("~$*", ".~lock.*#", "*.tmp", "*.part", "*.crdownload", "Thumbs.db", ".DS_Store")
MAX_FILES = 1_000_000


class Found(NamedTuple):
    real_path: str
    size: int
    modified_ns: int
    changed_ns: int

    @classmethod
    def of(cls, path: str, status: os.stat_result) -> "Found":
        return cls(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)

    @property
    def version(self) -> str:
        return f"{self.size}:{self.modified_ns}"

    @property
    def modified(self) -> datetime:
        return datetime.fromtimestamp(max(0, self.modified_ns) / 1e9, UTC)


def readable(path: str) -> str:
    """A name that is not UTF-8 still needs a text of its own."""
    return os.fsencode(path).decode(errors="backslashreplace")


@dataclass
class Listing:
    root: Path
    mount_point: str
    root_id: str
    files: dict[str, Found] = field(default_factory=dict)  # by their path below the root
    # Folders that could not be listed, of which nothing may be taken to be gone.
    failed: dict[str, str] = field(default_factory=dict)
    submounts: list[str] = field(default_factory=list)

    def regular_file(self, path: str) -> Found | None:
        try:
            status = os.lstat(path)
            if stat.S_ISLNK(status.st_mode) and Path(path).is_file() and Path(path).resolve().is_relative_to(self.root):
                status = Path(path).stat()
        except (FileNotFoundError, NotADirectoryError):
            return None
        return Found.of(path, status) if stat.S_ISREG(status.st_mode) else None

    def knows_of(self, relative: str) -> bool:
        return not any(f"{relative}/".startswith(folder) for folder in self.failed)


def list_folder(path: str, *, recursive: bool) -> Listing:
    try:
        root = Path(path).resolve(strict=True)
        mount_point = next(folder for folder in (root, *root.parents) if os.path.ismount(folder))
        listing = Listing(root, readable(str(mount_point)), str(root.stat().st_ino))
    except OSError as error:
        raise PollError(f"The folder {path} cannot be listed: {error.strerror}.") from None
    folders = [(str(root), "")]
    while folders:
        folder, prefix = folders.pop()
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    name = prefix + readable(entry.name)
                    if entry.is_dir(follow_symlinks=False):
                        folders += [(entry.path, f"{name}/")] if recursive else []
                        listing.submounts += [f"{name}/"] if recursive and os.path.ismount(entry.path) else []
                    elif found := listing.regular_file(entry.path):
                        listing.files[name] = found
                    if len(listing.files) > MAX_FILES:
                        raise PollError(f"The folder {path} holds more than {MAX_FILES:,} files.")
        except OSError as error:
            listing.failed[prefix] = f"The folder {Path(path, prefix)} cannot be listed: {error.strerror}."
    if "" in listing.failed:
        raise PollError(listing.failed[""])
    return listing


def is_wanted(relative: str, include: list[str], exclude: list[str]) -> bool:
    """A mask with / in it is held against the path, and any other against the name."""

    def fits(masks: list[str]) -> bool:
        return any(matches_mask(relative if "/" in mask else relative.rpartition("/")[2], mask) for mask in masks)

    asked_for = {fold(mask) for mask in include}
    left_out = [*exclude, *(mask for mask in UNFINISHED if fold(mask) not in asked_for)]
    return (not include or fits(include)) and not fits(left_out)
