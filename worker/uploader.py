"""Carries a job's log and result to the server, however long that takes."""

import logging
import threading
import time
from functools import partial

from worker.client import Client
from worker.errors import Refused, Unreachable
from worker.protocol.jobs import Result
from worker.spool import Spool

logger = logging.getLogger(__name__)

PAUSE = 0.3


class Courier:
    def __init__(self, client: Client, spool: Spool) -> None:
        self.client, self.spool = client, spool
        self.path = f"/jobs/{spool.job_id}"
        self.headers = {"X-Job-Nonce": spool.nonce}
        self._sent = 0
        self._ended = threading.Event()
        self._sending = threading.Lock()

    def follow(self) -> None:
        threading.Thread(target=self._follow, name=f"log-{self.spool.job_id}", daemon=True).start()

    def _follow(self) -> None:
        offered = 0
        while not self._ended.wait(PAUSE):
            if (size := self.spool.log.size) > offered:
                try:
                    self._send_log(is_whole=False)
                    offered = size
                except (Unreachable, Refused):
                    self._ended.wait(5 * PAUSE)

    def _send_log(self, *, is_whole: bool) -> None:
        with self._sending:
            while (piece := self.spool.log.read(self._sent)).content:
                # Unless it is final, the server leaves an end that may be half of a secret for next time.
                query = {"offset": piece.offset, "final": is_whole or not piece.is_last}
                answer = self.client.call(f"{self.path}/log", params=query, content=piece.content, headers=self.headers)
                self._sent = answer["offset"]
                if piece.is_last:
                    return

    def deliver(self, result: Result) -> None:
        self._ended.set()
        try:
            self.client.persist(partial(self._send_log, is_whole=True))
            self.client.persist(partial(self._send_result, result))
        except (Unreachable, Refused) as error:
            if getattr(error, "status", None) != 404:
                logger.warning("Job %s will be reported at the next start: %s", self.spool.job_id, error)
                return
        self.spool.remove()

    def _send_result(self, result: Result) -> None:
        body = {**result, "ended_ago": max(0.0, time.time() - result.get("ended_at", time.time()))}
        body.pop("ended_at", None)
        self.client.call(f"{self.path}/result", json=body, headers=self.headers)
