"""Keeps the server's processes running, and stops them together. To save memory, it does not import Django."""

import json
import logging
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from itertools import chain
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import IO

from worker import parent_watchdog
from worker.backoff import back_off

logger = logging.getLogger(__name__)

# These times are in seconds. A service that ran for longer than MIN_STABLE_TIME is restarted at once.
MIN_STABLE_TIME = 10.0
MIN_RESTART_DELAY = 0.5
MAX_RESTART_DELAY = 10.0
STOP_TIMEOUT = 12.0
CHECK_INTERVAL = 0.2
PLAN_VARIABLE = "ORCHESTRATOR_PLAN"


@dataclass
class Service:
    name: str
    module_and_arguments: list[str]
    environment: dict[str, str]
    process: subprocess.Popen[bytes] | None = None
    started_at: float = 0.0
    restart_at: float = 0.0
    early_exits: int = 0  # How many times in a row it has ended soon after its start.

    def start(self) -> None:
        self.process = subprocess.Popen(
            # Without -P, a worker.py in the current directory would be imported in place of our package.
            [sys.executable, "-P", "-m", *self.module_and_arguments],
            env=self.environment | {parent_watchdog.ENVIRONMENT_VARIABLE: "1", "PYTHONUNBUFFERED": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            # Ctrl-C must reach only the supervisor, which then stops the services in order.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self.started_at = time.monotonic()
        threading.Thread(target=self._log_output, args=[self.process.stdout], daemon=True).start()

    def _log_output(self, output: IO[bytes]) -> None:
        with output:
            for line in output:
                logger.warning("%s | %s", self.name, line.decode(errors="replace").rstrip())

    def keep_running(self) -> None:
        if self.process and self.process.poll() is not None:
            logger.warning("%s | ended with code %s, and is started again", self.name, self.process.returncode)
            self.request_stop()  # The process is gone, but its pipe is still open.
            self.process = None
            self._schedule_restart()
        if self.process is None and time.monotonic() >= self.restart_at:
            self.start()

    def _schedule_restart(self) -> None:
        now = time.monotonic()
        if now - self.started_at > MIN_STABLE_TIME:
            self.early_exits = 0
            self.restart_at = now
        else:
            self.early_exits += 1
            self.restart_at = now + back_off(self.early_exits, MIN_RESTART_DELAY, MAX_RESTART_DELAY)

    def request_stop(self) -> None:
        """Closes the standard input of the service. Its parent watchdog then ends it."""
        if self.process and self.process.stdin:
            self.process.stdin.close()

    def wait_or_kill(self) -> None:
        if self.process:
            try:
                self.process.wait(STOP_TIMEOUT)
            except subprocess.TimeoutExpired:
                self.process.kill()
                self.process.wait()


@dataclass
class Plan:
    stages: list[list[Service]]  # The stages are stopped one after the other.
    log: Path
    address: str
    port: int


def become_supervisor(plan: Plan) -> None:
    """Replaces the calling program, to free the memory that its Django uses. Windows cannot do that."""
    plan.log.parent.mkdir(exist_ok=True)
    if sys.platform == "win32":
        supervise(plan)
        return
    # The plan contains the robot's token, so it is passed in a file that has no name.
    with tempfile.TemporaryFile(dir=plan.log.parent) as file:
        pickle.dump(plan, file)
        file.seek(0)
        os.set_inheritable(file.fileno(), True)
        # The new program ignores the arguments. They are there so that `ps` still shows `orchestrator up`.
        command = [sys.executable, "-P", "-m", "orchestrator.services", *sys.argv]
        os.execve(sys.executable, command, os.environ | {PLAN_VARIABLE: str(file.fileno())})


def supervise_inherited_plan() -> None:
    """Runs in the program that `become_supervisor` has started."""
    with os.fdopen(int(os.environ[PLAN_VARIABLE]), "rb") as file:
        plan = pickle.load(file)
    supervise(plan)


def supervise(plan: Plan) -> None:
    received_signals = _catch_stop_signals()
    logger.propagate = False
    # On a full disk, each line that the log file cannot take would print a traceback.
    logging.raiseExceptions = False
    logger.addHandler(logging.StreamHandler())
    logger.addHandler(RotatingFileHandler(plan.log, maxBytes=10 * 2**20, backupCount=3, encoding="utf-8"))
    threading.Thread(target=_announce_when_healthy, args=[plan], daemon=True).start()
    try:
        while not received_signals:
            for service in chain(*plan.stages):
                service.keep_running()
            time.sleep(CHECK_INTERVAL)
    finally:
        for stage in plan.stages:
            for service in stage:
                service.request_stop()
            for service in stage:
                service.wait_or_kill()


def _catch_stop_signals() -> list[int]:
    """Returns a list to which each signal is added when it arrives."""
    received: list[int] = []
    stop_signals = [signal.SIGINT, signal.SIGTERM]
    # Windows has no SIGHUP. Under nohup it is ignored, and must stay ignored.
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        stop_signals.append(signal.SIGHUP)
    for stop_signal in stop_signals:
        signal.signal(stop_signal, lambda number, _: received.append(number))
    return received


def _announce_when_healthy(plan: Plan) -> None:
    while not _is_healthy(plan.address, plan.port):
        time.sleep(0.3)
    sys.stdout.write("Ready. Ctrl-C ends it.\n")
    sys.stdout.flush()


def _is_healthy(address: str, port: int) -> bool:
    http = HTTPConnection(address, port, timeout=5)
    try:
        http.request("GET", "/healthz")
        response = http.getresponse()
        return response.status == 200 and all(json.load(response).values())
    except (OSError, HTTPException, ValueError):
        return False
    finally:
        http.close()
