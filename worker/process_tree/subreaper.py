"""Runs one script at a time for the robot, and kills all that is left of it when either of them ends."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.reduction import recv_handle

import psutil

assert sys.platform != "win32"

PR_SET_CHILD_SUBREAPER = 36
# On Linux orphans come to us. Elsewhere a detached child is known only if it was seen in time.
ADOPTS_ORPHANS = sys.platform == "linux"
LOOK_EVERY = 0.2
KILL_PATIENCE = 5.0


class Script:
    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self.process = process
        self.seen: set[psutil.Process] = set()

    def reap(self) -> bool:
        """Whether any child is left."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self.process.pid:
                    self.process.returncode = os.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            return False
        return True

    def look(self) -> None:
        self.seen = {known for known in self.seen if known.is_running()}
        for root in [psutil.Process(), *([] if ADOPTS_ORPHANS else self.seen)]:
            with suppress(psutil.Error):
                self.seen.update(root.children(recursive=True))

    def kill_all(self) -> bool:
        """False if something outlasts it, as what runs under sudo does."""
        deadline = time.monotonic() + KILL_PATIENCE
        with suppress(OSError):
            os.killpg(self.process.pid, signal.SIGKILL)
        while self.reap() or self.seen:
            self.look()
            for process in self.seen:
                with suppress(psutil.Error):
                    process.kill()
            if time.monotonic() > deadline:
                return False
            time.sleep(0.005)
        return True


def watch(script: Script, robot: "Connection[object, object]", child_ended: int) -> None:
    """Until the script ends, the robot asks for a kill, or the robot is gone."""
    while script.process.returncode is None:
        ready = wait([robot, child_ended], None if ADOPTS_ORPHANS else LOOK_EVERY)
        if child_ended in ready:
            os.read(child_ended, 4096)
        if not ADOPTS_ORPHANS:
            script.look()
        script.reap()
        if robot in ready:
            return


def serve(robot: "Connection[object, object]", child_ended: int) -> None:
    while True:
        if not isinstance(order := robot.recv(), tuple):
            continue  # A request to kill, which `watch` has acted on or which came too late.
        command, folder, environment = order
        with open(recv_handle(robot), "wb") as output:  # noqa: PTH123
            try:
                process = subprocess.Popen(
                    command,
                    cwd=folder,
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                )
            except (OSError, ValueError) as error:
                robot.send(error)
                continue
        script = Script(process)
        try:
            robot.send(process.pid)
            watch(script, robot, child_ended)
        finally:
            is_empty = script.kill_all()
        robot.send((-signal.SIGKILL if process.returncode is None else process.returncode, is_empty))


def main() -> None:
    if ADOPTS_ORPHANS:
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    child_ended, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    # Handled rather than ignored, since scripts would inherit the ignoring.
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    with suppress(EOFError, ConnectionError):
        serve(Connection(int(sys.argv[1])), child_ended)


if __name__ == "__main__":
    main()
