"""A job's log and result on disk, until the server has them."""

import json
import logging
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from worker.paths import remove_tree
from worker.protocol.jobs import Result

logger = logging.getLogger(__name__)

SEGMENT = 256 * 1024
HEAD = 8 * SEGMENT
TAIL = 8 * SEGMENT


class Piece(NamedTuple):
    offset: int
    content: bytes
    is_last: bool  # of the log so far


class Log:
    """Output in files of one size, of which the head and the tail are kept."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        segments = (path for path in folder.glob("*.log") if path.stem.isdecimal())
        self.size = max((int(path.stem) + path.stat().st_size for path in segments), default=0)

    def _segment(self, offset: int) -> Path:
        return self._folder / f"{offset - offset % SEGMENT}.log"

    def append(self, content: bytes) -> None:
        with self._lock:
            while content:
                room = SEGMENT - self.size % SEGMENT
                part, content = content[:room], content[room:]
                # A full disk must not block the script, which waits for its output to be read.
                with suppress(OSError), self._segment(self.size).open("ab", buffering=0) as file:
                    self.size += file.write(part)
                    if self.size % SEGMENT == 0 and self.size - TAIL > HEAD:
                        self._segment(self.size - TAIL - 1).unlink()

    def note(self, line: str) -> None:
        self.append(f"[robot] {line}\n".encode())

    def read(self, offset: int) -> Piece:
        """All that is kept in one stretch from `offset`, or from the next place after it."""
        with self._lock:
            tail_start = self.size - self.size % SEGMENT - TAIL
            is_cut = tail_start > HEAD
            start = max(offset, tail_start) if is_cut and offset >= HEAD else offset
            end = HEAD if is_cut and start < HEAD else self.size
            content = bytearray()
            for at in range(start - start % SEGMENT, end if start < end else 0, SEGMENT):
                with suppress(FileNotFoundError):
                    content += self._segment(at).read_bytes()
            return Piece(start, bytes(content[start % SEGMENT :]), end == self.size)


class Spool:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.job_id = int(folder.name)
        self.log = Log(folder)

    @classmethod
    def create(cls, parent: Path, job_id: int, nonce: str) -> "Spool":
        folder = parent / str(job_id)
        remove_tree(folder)  # Left by a job of the same number, if the server was restored from a backup.
        folder.mkdir(parents=True)
        spool = cls(folder)
        spool._write("nonce.json", nonce)
        return spool

    @classmethod
    def left_in(cls, parent: Path) -> Iterator["Spool"]:
        for folder in sorted(path for path in parent.glob("*") if path.name.isdecimal()):
            if (spool := cls(folder)).nonce:
                yield spool
            else:
                spool.remove()

    @property
    def nonce(self) -> str:
        return str(self._read("nonce.json") or "")

    @property
    def result(self) -> Result | None:
        result: Result | None = self._read("result.json")
        return result

    def keep(self, result: Result) -> None:
        try:
            self._write("result.json", result)
        except OSError as error:
            logger.warning("The result of job %s is kept in memory only: %s", self.job_id, error)

    def remove(self) -> None:
        (self.folder / "nonce.json").unlink(missing_ok=True)
        remove_tree(self.folder)

    def _write(self, name: str, value: Any) -> None:
        (self.folder / name).write_text(json.dumps(value))

    def _read(self, name: str) -> Any:
        try:
            return json.loads((self.folder / name).read_text())
        except (FileNotFoundError, ValueError):
            return None
