"""Each tree is held by a warden process. Wardens are reused, since starting one takes longer than a claim."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.reduction import send_handle
from pathlib import Path
from queue import Empty, SimpleQueue

assert sys.platform != "win32"


class Warden:
    def __init__(self) -> None:
        self.line, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "worker.process_tree.subreaper", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )

    def dismiss(self) -> None:
        self.line.close()
        self.process.wait()


_idle: SimpleQueue[Warden] = SimpleQueue()


def warm_up() -> None:
    _idle.put(Warden())


def _take_warden() -> Warden:
    with suppress(Empty):
        while (warden := _idle.get_nowait()).process.poll() is not None:
            warden.dismiss()
        return warden
    return Warden()


class ProcessTree:
    def __init__(self, command: list[str], folder: Path, environment: dict[str, str], output: int) -> None:
        self._warden, self._lock, self._has_ended = _take_warden(), threading.Lock(), False
        self._warden.line.send((command, str(folder), environment))
        send_handle(self._warden.line, output, self._warden.process.pid)
        started = self._warden.line.recv()
        if isinstance(started, Exception):
            _idle.put(self._warden)
            raise started
        self._group: int = started

    def kill(self) -> None:
        with self._lock, suppress(OSError):
            if not self._has_ended:
                self._warden.line.send(None)

    def wait(self) -> int:
        try:
            exit_code, is_empty = self._warden.line.recv()
        except (EOFError, OSError):  # The warden itself was killed.
            with suppress(OSError):
                os.killpg(self._group, signal.SIGKILL)
            exit_code, is_empty = -signal.SIGKILL, False
        with self._lock:
            self._has_ended = True
        if is_empty:
            _idle.put(self._warden)
        else:
            self._warden.dismiss()
        return int(exit_code)
