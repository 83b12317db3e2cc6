"""The robot: says hello, takes the jobs that it is offered, and keeps in touch until it is told to end."""

import logging
import platform
import secrets
import socket
import threading
import time
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any

from worker import process_tree
from worker.client import Client
from worker.errors import Refused, Unreachable
from worker.job import Job
from worker.listener import Listener
from worker.protocol.broker import folder_of
from worker.protocol.version import VERSION
from worker.robot_directory import RobotFolder
from worker.spool import Spool
from worker.uploader import Courier

logger = logging.getLogger(__name__)

GRACE = 4.0


class Robot:
    def __init__(self, client: Client, home: Path, ready_file: Path | None = None) -> None:
        self.client, self.home, self.ready_file = client, home, ready_file
        self.jobs: dict[int, Job] = {}
        # Every job that is being claimed, run or reported.
        self._held: set[int] = set()
        self._lock = threading.Lock()
        self._wake = threading.Event()
        self._draining = threading.Event()
        self._refusal: Refused | None = None

    def run(self) -> None:
        identity = self.client.persist(lambda: self.client.call("/identity", method="GET"), unless=self._draining)
        self.folder = RobotFolder(self.home / identity["uid"])
        self.client.http.headers["X-Robot-Instance"] = self.folder.open()
        process_tree.warm_up()
        machine = {"host": socket.gethostname(), "system": platform.platform(terse=True), "version": VERSION}
        left = list(Spool.left_in(self.folder.jobs))
        hello = machine | {"jobs": [spool.job_id for spool in left]}
        terms = self.client.persist(lambda: self.client.call("/hello", json=hello), unless=self._draining)
        try:
            _check_broker_is_within_reach(terms)
            for spool in left:
                self._report_left_over(spool)
            self.listener = Listener(
                identity["name"], terms["broker_url"], terms["queues"], on_offer=self.take, on_news=self._wake.set
            )
            self.listener.start()
            logger.info("Robot %s is connected to %s.", identity["name"], self.client.url)
            self._keep_in_touch(terms["heartbeat_every"])
        finally:
            with suppress(Unreachable, Refused):
                self.client.call("/goodbye", timeout=2)
        if self._refusal:
            raise self._refusal

    def _report_left_over(self, spool: Spool) -> None:
        # With no result it was running when the robot died, and its warden killed it.
        Courier(self.client, spool).deliver(spool.result or {"was_lost": True})

    def _keep_in_touch(self, interval: float) -> None:
        while self._held or not self._draining.is_set():
            self._wake.clear()
            if not self.listener.is_alive:
                self._quit(Refused("The robot's Celery worker has ended. See the messages above."))
            try:
                interval = self._heartbeat(interval)
            except Unreachable as error:
                self.client.note_cut_off(error)
                self._wake.wait(min(interval, 1))
                continue
            except Refused as refusal:
                self._quit(refusal)
            self._wake.wait(0.1 if self._draining.is_set() and not self.jobs else interval)

    def _heartbeat(self, interval: float) -> float:
        jobs, is_listening = dict(self.jobs), self.listener.is_connected
        report = {"jobs": list(jobs), "listening": is_listening, "leaving": self._draining.is_set()}
        answer = self.client.call("/heartbeat", json=report, timeout=max(2 * interval, 2))
        self.client.note_contact()
        for job_id, job in jobs.items():
            if job_id in answer["stop"]:
                job.stop()
            if job_id in answer["interrupt"]:
                job.interrupt()
        self.listener.listen_to(answer["queues"])
        if is_listening and self.ready_file:
            self.ready_file.touch()
        return float(answer["heartbeat_every"])

    def take(self, job_id: int) -> None:
        """A message is only a hint. The claim decides, and with one nonce it can be repeated."""
        with self._lock:
            if job_id in self._held or self._draining.is_set():
                return
            self._held.add(job_id)
        try:
            self._claim_and_run(job_id)
        except (Refused, Unreachable) as error:
            if getattr(error, "status", None) != HTTPStatus.CONFLICT:  # which only says that another has it
                logger.warning("Job %s cannot be claimed: %s", job_id, error)
        finally:
            self.jobs.pop(job_id, None)
            self._held.discard(job_id)
            if self._draining.is_set():
                self._wake.set()

    def _claim_and_run(self, job_id: int) -> None:
        nonce = secrets.token_urlsafe(32)
        headers = {"X-Job-Nonce": nonce}
        order = self.client.persist(lambda: self.client.call(f"/jobs/{job_id}/claim", headers=headers))
        logger.info("Job %s starts: %s", job_id, order["process"])
        try:
            spool = Spool.create(self.folder.jobs, job_id, nonce)
        except OSError as error:
            result = {"cannot_start": f"The robot cannot write to its folder: {error}."}
            self.client.persist(lambda: self.client.call(f"/jobs/{job_id}/result", json=result, headers=headers))
            return
        self.jobs[job_id] = job = Job(order, spool, self.folder, self.client)
        job.run()

    def _quit(self, refusal: Refused) -> None:
        self._refusal = self._refusal or refusal
        self._draining.set()

    def drain(self) -> None:
        """Takes no more work and finishes what it has. Asked again, it cuts that short."""
        if self._draining.is_set():
            threading.Thread(target=self.cut_short, args=[0], daemon=True).start()
        elif self.jobs:
            logger.info("Finishing the running jobs first. Press Ctrl-C again to interrupt them.")
        self._draining.set()
        self._wake.set()

    def cut_short(self, grace: float = GRACE) -> None:
        self._draining.set()
        self._wake.set()
        for act, patience in ((Job.stop, grace), (Job.interrupt, GRACE)):
            deadline = time.monotonic() + patience
            while self._held and time.monotonic() < deadline:
                for job in list(self.jobs.values()):
                    act(job)
                time.sleep(0.05)
        self.client.giving_up.set()


def _check_broker_is_within_reach(terms: dict[str, Any]) -> None:
    if folder := folder_of(terms["broker_url"]):
        with suppress(OSError):
            if (folder / terms["broker_proof"]).is_file():
                return
        raise Refused(
            "The server uses its embedded broker, which serves only robots of the same user on the same "
            "machine. For this robot it needs Redis: set ORCHESTRATOR_BROKER_URL on the server."
        )
