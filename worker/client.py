"""The robot's side of the HTTP protocol."""

import hashlib
import json
import logging
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import httpx
from robot_orchestrator_sdk.connection import NOT_NOW

from worker.errors import Refused, Unreachable

logger = logging.getLogger(__name__)

T = TypeVar("T")
LONGEST_DELAY = 3.0


class Client:
    def __init__(self, url: str, token: str) -> None:
        self.url = url.rstrip("/")
        self.http = httpx.Client(
            base_url=f"{self.url}/api/v1/robot",
            headers={"Authorization": f"Bearer {token}"},
            timeout=httpx.Timeout(30, connect=5),
            # The machine's own certificates, which have a company's authority in them.
            verify=ssl.create_default_context() if url.startswith("https:") else True,
        )
        self.giving_up = threading.Event()
        self._is_cut_off = False

    def call(self, path: str, *, method: str = "POST", **options: Any) -> Any:
        try:
            response = self.http.request(method, path, **options)
            self._check(response)
            return response.json()
        except httpx.RequestError as error:
            raise Unreachable(str(error) or type(error).__name__) from error
        except ValueError:
            raise Unreachable("its answer is not JSON") from None

    def download(self, path: str, target: Path) -> str:
        """Returns the SHA-256 of what it wrote."""
        digest = hashlib.sha256()
        try:
            with self.http.stream("GET", path) as response, target.open("wb") as file:
                self._check(response)
                for part in response.iter_bytes():
                    digest.update(part)
                    file.write(part)
        except httpx.RequestError as error:
            raise Unreachable(str(error) or type(error).__name__) from error
        return digest.hexdigest()

    def _check(self, response: httpx.Response) -> None:
        if response.is_success:
            return
        # Only our own server's no is final. A proxy says all kinds of things while the server restarts.
        if response.is_client_error and response.status_code not in NOT_NOW:
            with suppress(ValueError, KeyError, TypeError):
                raise Refused(str(json.loads(response.read())["detail"]), response.status_code)
        raise Unreachable(f"it answers {response.status_code} {response.reason_phrase}")

    def persist(self, attempt: Callable[[], T], *, unless: threading.Event | None = None) -> T:
        """Tries until the server answers. Every call of the protocol may be repeated."""
        delay = 0.1
        while True:
            try:
                answer = attempt()
            except Unreachable as error:
                self.note_cut_off(error)
                if self.giving_up.wait(delay) or (unless and unless.is_set()):
                    raise
                delay = min(2 * delay, LONGEST_DELAY)
            else:
                self.note_contact()
                return answer

    def note_cut_off(self, error: Unreachable) -> None:
        if not self._is_cut_off:
            logger.info("No Robot Orchestrator answers at %s (%s). Trying again.", self.url, error)
        self._is_cut_off = True

    def note_contact(self) -> None:
        if self._is_cut_off:
            logger.info("The server answers again.")
        self._is_cut_off = False
