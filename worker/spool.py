"""Keeps a job's log and result on the robot's disk until the server has received them.

A spool is the directory `jobs/<job id>`. A robot must be able to upload the spools that an
older version left behind, so these files keep their names and formats:

    nonce.json     the nonce of the claim, which proves that this robot ran the job
    <offset>.log   one segment of the log, named after its position in the whole log
    result.json    the result and `ended_at`, written when the job ends
"""

import json
import logging
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from worker.paths import remove_directory
from worker.protocol.jobs import JobResult
from worker.protocol.logs import LOG_HEAD_SIZE, LOG_TAIL_SIZE

logger = logging.getLogger(__name__)

NONCE_FILE = "nonce.json"
RESULT_FILE = "result.json"

# LOG_HEAD_SIZE and LOG_TAIL_SIZE must be multiples of this.
SEGMENT_SIZE = 256 * 1024


class LogChunk(NamedTuple):
    offset: int
    content: bytes
    # Whether the chunk reaches the current end of the log.
    is_last: bool


class SavedResult(NamedTuple):
    result: JobResult
    # A Unix time on the robot's clock.
    ended_at: float | None


class Log:
    """A job's output in segment files. The segments in the middle of a long log are deleted."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._lock = threading.Lock()
        # The size includes the segments that have been deleted.
        self.size = 0
        for path in directory.glob("*.log"):
            if path.stem.isdecimal():
                self.size = max(self.size, int(path.stem) + path.stat().st_size)

    def append(self, content: bytes) -> None:
        with self._lock:
            while content:
                free_space = SEGMENT_SIZE - self.size % SEGMENT_SIZE
                # Output is dropped if the disk is full. Otherwise the script would block,
                # because it waits until its output has been read.
                with suppress(OSError):
                    self._append_to_segment(content[:free_space])
                content = content[free_space:]

    def append_robot_message(self, line: str) -> None:
        self.append(f"[robot] {line}\n".encode())

    def read(self, offset: int) -> LogChunk:
        """Returns the log from `offset` up to the deleted middle, or else up to the end.

        If `offset` is in the deleted middle, the chunk starts at the tail.
        """
        with self._lock:
            start = offset
            end = self.size
            tail_start = _segment_start(self.size) - LOG_TAIL_SIZE
            is_middle_deleted = tail_start > LOG_HEAD_SIZE
            if is_middle_deleted:
                if offset < LOG_HEAD_SIZE:
                    end = LOG_HEAD_SIZE
                else:
                    start = max(offset, tail_start)
            return LogChunk(start, self._read_range(start, end), is_last=end == self.size)

    def _append_to_segment(self, content: bytes) -> None:
        with self._segment_path(self.size).open("ab", buffering=0) as file:
            self.size += file.write(content)
            is_segment_full = self.size % SEGMENT_SIZE == 0
            tail_start = self.size - LOG_TAIL_SIZE
            if is_segment_full and tail_start > LOG_HEAD_SIZE:
                self._segment_path(tail_start - 1).unlink()

    def _read_range(self, start: int, end: int) -> bytes:
        if start >= end:
            return b""
        content = bytearray()
        for offset in range(_segment_start(start), end, SEGMENT_SIZE):
            with suppress(FileNotFoundError):
                content += self._segment_path(offset).read_bytes()
        return bytes(content[start % SEGMENT_SIZE :])

    def _segment_path(self, offset: int) -> Path:
        return self._directory / f"{_segment_start(offset)}.log"


def _segment_start(offset: int) -> int:
    return offset - offset % SEGMENT_SIZE


class Spool:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.job_id = int(directory.name)
        self.log = Log(directory)

    @classmethod
    def create(cls, parent: Path, job_id: int, nonce: str) -> "Spool":
        directory = parent / str(job_id)
        # A server that was restored from a backup may use the same job id a second time.
        remove_directory(directory)
        directory.mkdir(parents=True)
        spool = cls(directory)
        spool._write_json(NONCE_FILE, nonce)
        return spool

    @classmethod
    def find_all(cls, parent: Path) -> list["Spool"]:
        """Returns the spools in `parent`. One without a nonce cannot be uploaded, and is removed."""
        spools = []
        for directory in sorted(parent.glob("*")):
            if not directory.name.isdecimal():
                continue
            spool = cls(directory)
            if spool.read_nonce():
                spools.append(spool)
            else:
                spool.remove()
        return spools

    def read_nonce(self) -> str:
        return str(self._read_json(NONCE_FILE) or "")

    def read_result(self) -> SavedResult | None:
        fields = self._read_json(RESULT_FILE)
        if not fields:
            return None
        ended_at = fields.pop("ended_at", None)
        return SavedResult(fields, ended_at)

    def save_result(self, result: JobResult, ended_at: float) -> None:
        try:
            self._write_json(RESULT_FILE, {**result, "ended_at": ended_at})
        except OSError as error:
            logger.warning("The result of job %s is kept in memory only: %s", self.job_id, error)

    def remove(self) -> None:
        # The nonce goes first, so that a half-removed spool is not uploaded again.
        (self.directory / NONCE_FILE).unlink(missing_ok=True)
        remove_directory(self.directory)

    def _write_json(self, name: str, value: object) -> None:
        (self.directory / name).write_text(json.dumps(value))

    def _read_json(self, name: str) -> Any:
        """Returns None if the file is missing or incomplete."""
        try:
            return json.loads((self.directory / name).read_text())
        except (FileNotFoundError, ValueError):
            return None
