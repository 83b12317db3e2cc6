"""Calls to the API that ride out a restart of the server. Each of them is safe to repeat."""

from __future__ import annotations

import http.client
import json
import os
import ssl
import threading
import time
from datetime import date, datetime
from decimal import Decimal
from pathlib import PurePath
from typing import Any
from urllib.parse import quote, urlencode, urlsplit
from uuid import UUID

from robot_orchestrator_sdk.errors import NotFound, OrchestratorError

MAX_BODY = 100 * 2**20
NOT_NOW = {408, 429}  # from a proxy
PATIENCE_IN_A_JOB = 3600.0
PATIENCE_IN_AN_EDITOR = 5.0


def _plain(value: Any) -> str:
    if isinstance(value, datetime):
        return (value if value.tzinfo else value.astimezone()).isoformat()
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, (Decimal, PurePath, UUID)):
        return str(value)
    raise TypeError(f"A {type(value).__name__} cannot be stored as JSON.")


def to_json(value: Any) -> bytes:
    return json.dumps(value, default=_plain, allow_nan=False).encode()


def is_storable(value: Any) -> bool:
    """The server takes JSON without NUL and without halves of characters."""
    try:
        text = json.dumps(json.loads(to_json(value)), ensure_ascii=False).encode()
    except (TypeError, ValueError):
        return False
    return b"\\u0000" not in text.replace(b"\\\\", b"")


class Connection(threading.local):
    _http: http.client.HTTPConnection | None = None
    _pid = 0

    def call(
        self,
        method: str,
        *path: object,
        body: Any = None,
        headers: dict[str, str] | None = None,
        as_bytes: bool = False,
        **query: Any,
    ) -> Any:
        url, job_token = os.environ.get("ORCHESTRATOR_URL"), os.environ.get("ORCHESTRATOR_JOB_TOKEN")
        if not (url and (token := job_token or os.environ.get("ORCHESTRATOR_TOKEN"))):
            raise OrchestratorError("Outside a job, set ORCHESTRATOR_URL and ORCHESTRATOR_TOKEN.")
        query = {"folder": None if job_token else os.environ.get("ORCHESTRATOR_FOLDER"), **query}
        target = "/".join([urlsplit(url).path.rstrip("/"), "api/v1", *(quote(str(part), safe="") for part in path)])
        target += "?" + urlencode({name: value for name, value in query.items() if value is not None}, doseq=True)
        content = body if body is None or isinstance(body, bytes) else to_json(body)
        if content and len(content) > MAX_BODY:  # The server would hang up, which looks like an outage.
            raise OrchestratorError(f"It is larger than {MAX_BODY // 2**20} MB.")
        kind = "application/octet-stream" if isinstance(body, bytes) else "application/json"
        headers = {"Authorization": f"Bearer {token}", "Content-Type": kind, **(headers or {})}

        deadline = time.monotonic() + (PATIENCE_IN_A_JOB if job_token else PATIENCE_IN_AN_EDITOR)
        delay = 0.0
        while True:
            try:
                status, answer = self._exchange(url, method, target, content, headers)
                if status < 500 and status not in NOT_NOW:
                    return answer if as_bytes and status < 300 else _read(status, answer)
                problem = f"it answers {status}"
            except ssl.SSLCertVerificationError as error:
                raise OrchestratorError(f"The certificate of {url} is not trusted: {error}") from None
            except (OSError, http.client.HTTPException) as error:
                self._http, problem = None, str(error)
            if time.monotonic() > deadline:
                raise OrchestratorError(f"The server at {url} is out of reach: {problem}")
            time.sleep(delay)
            delay = min(2 * delay + 0.1, 3)

    def _exchange(
        self, url: str, method: str, target: str, content: bytes | None, headers: dict[str, str]
    ) -> tuple[int, bytes]:
        if self._http is None or self._pid != os.getpid():  # A forked child must not share the socket.
            address = urlsplit(url)
            kind = http.client.HTTPSConnection if address.scheme == "https" else http.client.HTTPConnection
            self._http, self._pid = kind(address.netloc, timeout=90), os.getpid()
        self._http.request(method, target, content, headers)
        response = self._http.getresponse()
        # A job that was thought lost is told to wait until its robot has vouched for it.
        return 503 if response.getheader("Retry-After") else response.status, response.read()


def _read(status: int, answer: bytes) -> Any:
    if status < 300:
        return json.loads(answer) if answer else None
    try:
        detail = json.loads(answer)["detail"]
    except (ValueError, KeyError):
        detail = f"The server answers {status}."
    raise NotFound(detail) if status == 404 else OrchestratorError(detail)
