"""Where a job's data comes from and goes to. `testing` has a stand-in for it."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

from robot_orchestrator_sdk.connection import Connection
from robot_orchestrator_sdk.events import Event


class Backend:
    def __init__(self) -> None:
        self.connection = Connection()

    def job_id(self) -> int | None:
        return int(os.environ.get("ORCHESTRATOR_JOB_ID", 0)) or None

    def arguments(self) -> str:
        return os.environ.get("ORCHESTRATOR_ARGUMENTS", "")

    def should_stop(self) -> bool:
        path = os.environ.get("ORCHESTRATOR_STOP_FILE")
        return path is not None and Path(path).exists()

    def events(self) -> tuple[str | None, list[Event]]:
        """With the name of their trigger."""
        if not (path := os.environ.get("ORCHESTRATOR_EVENT_FILE")):
            return None, []
        content = json.loads(Path(path).read_text("utf-8"))
        return content["trigger"], [Event.from_json(event) for event in content["events"]]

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
