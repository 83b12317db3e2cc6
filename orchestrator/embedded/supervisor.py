"""Keeps the server's processes running, and ends them together."""

import logging
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import IO

from worker import lifeline

logger = logging.getLogger(__name__)

STEADY_AFTER = 10.0
LONGEST_DELAY = 10.0
PATIENCE = 12.0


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
            env=self.environment | {lifeline.VARIABLE: "1", "PYTHONUNBUFFERED": "1"},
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
                self.process.wait(PATIENCE)
            except subprocess.TimeoutExpired:
                self.process.kill()
                self.process.wait()


def log_to(path: Path) -> None:
    path.parent.mkdir(exist_ok=True)
    logger.propagate = False
    logger.addHandler(logging.StreamHandler())
    logger.addHandler(RotatingFileHandler(path, maxBytes=10 * 2**20, backupCount=3, encoding="utf-8"))


def supervise(stages: list[list[Service]], should_end: Callable[[], bool]) -> None:
    """Runs until `should_end`, then ends one stage after the other."""
    try:
        while not should_end():
            for stage in stages:
                for service in stage:
                    service.keep_running()
            time.sleep(0.2)
    finally:
        for stage in stages:
            for service in stage:
                service.ask_to_end()
            for service in stage:
                service.wait()
