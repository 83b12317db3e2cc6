"""Where a job's data comes from and goes to. `testing` has a stand-in for it."""

from __future__ import annotations

import json
import os
import tempfile
import uuid
from pathlib import Path
from typing import Any

from robot_orchestrator_sdk.connection import Connection
from robot_orchestrator_sdk.events import Event, File, safe_file_name

MAX_ERROR = 20_000


class Backend:
    def __init__(self) -> None:
        self.connection = Connection()
        self._folder: Path | None = None

    def job_id(self) -> int | None:
        return int(os.environ.get("ORCHESTRATOR_JOB_ID", 0)) or None

    def arguments(self) -> str:
        return os.environ.get("ORCHESTRATOR_ARGUMENTS", "")

    def should_stop(self) -> bool:
        path = os.environ.get("ORCHESTRATOR_STOP_FILE")
        return path is not None and Path(path).exists()

    def event_file(self) -> dict[str, Any]:
        path = os.environ.get("ORCHESTRATOR_EVENT_FILE")
        return json.loads(Path(path).read_text("utf-8")) if path else {}

    def events(self) -> list[Event]:
        return [Event.from_json(event) for event in self.event_file().get("events", [])]

    def read_asset(self, name: str) -> dict[str, str]:
        return dict(self.connection.call("GET", "assets", name, "value"))

    def write_asset(self, name: str, fields: dict[str, str]) -> None:
        self.connection.call("PUT", "assets", name, "value", body=fields)

    def attach(self, name: str, content: bytes) -> None:
        if job_id := self.job_id():
            self.connection.call("PUT", "jobs", job_id, "files", name, body=content)

    def set_result(self, result: Any) -> None:
        if job_id := self.job_id():
            self.connection.call("PUT", "jobs", job_id, "output", body={"output": result})

    def add_items(self, queue: str, items: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return list(self.connection.call("POST", "queues", queue, "items", body=items, headers=once())["items"])

    def take(self, queue: str, tags: list[str]) -> dict[str, Any] | None:
        item: dict[str, Any] | None = self.connection.call(
            "POST", "queues", queue, "take", body={"tags": tags}, headers=once()
        )["item"]
        return item

    def settle(self, item_id: int, result: dict[str, Any]) -> str:
        if "error" in result:
            result["error"] = result["error"].replace("\0", "").encode(errors="replace").decode()[:MAX_ERROR]
        return str(self.connection.call("POST", "items", item_id, "settle", body=result)["status"])

    def item_file(self, item_id: int, file: dict[str, Any]) -> File:
        # Beside the event file, so that it goes when the job does.
        beside = os.environ.get("ORCHESTRATOR_EVENT_FILE")
        self._folder = self._folder or Path(tempfile.mkdtemp(dir=Path(beside).parent if beside else None))
        path = self._folder / str(file["id"]) / safe_file_name(file["name"])
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(self.connection.call("GET", "items", item_id, "files", file["id"], as_bytes=True))
        return File(file["name"], path)


def once() -> dict[str, str]:
    """Lets the server tell a repeated request from a new one."""
    return {"Idempotency-Key": uuid.uuid4().hex}
