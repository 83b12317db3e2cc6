"""Runs a job's programs one after the other, with their output in its log."""

import os
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from worker.errors import CannotStart
from worker.process_tree import ProcessTree
from worker.spool import Log

# Only a process that survived being killed can hold the output open for longer.
OUTPUT_PATIENCE = 5.0
MAX_TOOL_OUTPUT = 4000


class Interrupted(Exception):
    """The job was interrupted before this program started."""


class Runner:
    def __init__(self, log: Log) -> None:
        self.log = log
        self.interrupted = threading.Event()
        self._tree: ProcessTree | None = None
        self._lock = threading.Lock()

    def interrupt(self) -> None:
        with self._lock:
            self.interrupted.set()
            if self._tree:
                self._tree.kill()

    @contextmanager
    def holding(self, cache: Path) -> Iterator[None]:
        """One job at a time fills a cache. Those that wait for it can still be interrupted."""
        lock = FileLock(cache.with_suffix(".lock"))
        while not lock.is_locked:
            if self.interrupted.is_set():
                raise Interrupted
            with suppress(Timeout):
                lock.acquire(timeout=0.1)
        try:
            yield
        finally:
            lock.release()

    def run(
        self,
        command: list[str],
        folder: Path,
        environment: dict[str, str],
        on_output: Callable[[bytes], None] | None = None,
    ) -> int:
        program = shutil.which(command[0], path=environment.get("PATH"))
        if program is None:
            problem = "is not executable" if Path(command[0]).is_file() else "was not found"
            raise CannotStart(f"The program {command[0]} {problem} on the robot.")
        reading, writing = os.pipe()
        pump = threading.Thread(target=_pump, args=[reading, on_output or self.log.append], daemon=True)
        pump.start()
        try:
            with self._lock:
                if self.interrupted.is_set():
                    raise Interrupted
                self._tree = ProcessTree([str(Path(program).absolute()), *command[1:]], folder, environment, writing)
        except (OSError, ValueError) as error:
            raise CannotStart(f"{command[0]} cannot be started: {getattr(error, 'strerror', error)}.") from error
        finally:
            os.close(writing)
        exit_code = self._tree.wait()
        pump.join(OUTPUT_PATIENCE)
        return exit_code

    def tool(self, command: list[str], folder: Path, environment: dict[str, str], *, failure: str) -> str:
        """The output of a program that prepares the job. If it fails, the job cannot start."""
        output = bytearray()

        def keep_end(part: bytes) -> None:
            output.extend(part)
            del output[:-MAX_TOOL_OUTPUT]

        exit_code = self.run(command, folder, environment, keep_end)
        text = output.decode(errors="replace").strip()
        if self.interrupted.is_set():
            raise Interrupted
        if exit_code:
            raise CannotStart(f"{failure}: {text}" if text else f"{failure}.")
        return text


def _pump(pipe: int, on_output: Callable[[bytes], None]) -> None:
    try:
        while part := os.read(pipe, 2**16):
            on_output(part)
    finally:
        os.close(pipe)
