"""Keeps the server's processes running, and ends them together. It imports no Django."""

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

logger = logging.getLogger(__name__)

STEADY_AFTER = 10.0
LONGEST_DELAY = 10.0
TIMEOUT = 12.0
PLAN_VARIABLE = "ORCHESTRATOR_PLAN"


@dataclass
class Service:
    name: str
    module_and_arguments: list[str]
    environment: dict[str, str]
    process: subprocess.Popen[bytes] | None = None
    started_at: float = 0.0
    delay: float = 0.0

    def start(self) -> None:
        self.process = subprocess.Popen(
            # -P, or a worker.py in the current folder would stand in for our package.
            [sys.executable, "-P", "-m", *self.module_and_arguments],
            env=self.environment | {parent_watchdog.VARIABLE: "1", "PYTHONUNBUFFERED": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            # Ctrl-C must reach the supervisor alone, which ends the services in order.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self.started_at = time.monotonic()
        threading.Thread(target=self._relay, args=[self.process.stdout], daemon=True).start()

    def _relay(self, output: IO[bytes]) -> None:
        with output:
            for line in output:
                logger.warning("%s | %s", self.name, line.decode(errors="replace").rstrip())

    def keep_running(self) -> None:
        if self.process and (code := self.process.poll()) is not None:
            was_steady = time.monotonic() - self.started_at > STEADY_AFTER
            self.delay = 0 if was_steady else min(2 * self.delay + 0.5, LONGEST_DELAY)
            logger.warning("%s | ended with code %s, and is started again", self.name, code)
            self.ask_to_end()
            self.process, self.started_at = None, time.monotonic()
        if self.process is None and time.monotonic() >= self.started_at + self.delay:
            self.start()

    def ask_to_end(self) -> None:
        if self.process and self.process.stdin:
            self.process.stdin.close()

    def wait(self) -> None:
        if self.process:
            try:
                self.process.wait(TIMEOUT)
            except subprocess.TimeoutExpired:
                self.process.kill()
                self.process.wait()


@dataclass
class Plan:
    stages: list[list[Service]]  # ended one after the other
    log: Path
    address: str
    port: int


def take_over(plan: Plan) -> None:
    """Replaces the calling program, whose Django would only sit in memory. Windows cannot do that."""
    plan.log.parent.mkdir(exist_ok=True)
    if sys.platform == "win32":
        supervise(plan)
        return
    # In a file without a name, since the plan holds the robot's token.
    with tempfile.TemporaryFile(dir=plan.log.parent) as file:
        pickle.dump(plan, file)
        file.seek(0)
        os.set_inheritable(file.fileno(), True)
        # The arguments are unused, but `ps` and `pkill -f` go on finding `orchestrator up` by them.
        command = [sys.executable, "-P", "-m", "orchestrator.services", *sys.argv]
        os.execve(sys.executable, command, os.environ | {PLAN_VARIABLE: str(file.fileno())})


def resume() -> None:
    """The other side of `take_over`."""
    with os.fdopen(int(os.environ[PLAN_VARIABLE]), "rb") as file:
        plan = pickle.load(file)
    supervise(plan)


def supervise(plan: Plan) -> None:
    received = _catch_signals()
    logger.propagate = False
    logger.addHandler(logging.StreamHandler())
    logger.addHandler(RotatingFileHandler(plan.log, maxBytes=10 * 2**20, backupCount=3, encoding="utf-8"))
    threading.Thread(target=_announce_when_healthy, args=[plan], daemon=True).start()
    try:
        while not received:
            for service in chain(*plan.stages):
                service.keep_running()
            time.sleep(0.2)
    finally:
        for stage in plan.stages:
            for service in stage:
                service.ask_to_end()
            for service in stage:
                service.wait()


def _catch_signals() -> list[int]:
    received: list[int] = []
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number and not (name == "SIGHUP" and signal.getsignal(number) == signal.SIG_IGN):  # nohup
            signal.signal(number, lambda number, _: received.append(number))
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
        return http.getresponse().status == 200
    except (OSError, HTTPException):
        return False
    finally:
        http.close()
