"""A job's folders, files and environment on the robot."""

import json
import os
import re
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from robot_orchestrator_sdk.events import safe_file_name

from worker.client import Client
from worker.errors import CannotStart
from worker.protocol.jobs import JobSpec, RemoteFile
from worker.robot_directory import RobotFolder
from worker.runner import Runner

OWN_VARIABLES = re.compile(r"ORCHESTRATOR_.*|CELERY_.*|VIRTUAL_ENV.*|PYTHON(PATH|HOME)|DJANGO_SETTINGS_MODULE")
CONNECTOR_VARIABLES = {
    "ORCHESTRATOR_EVENT_CONNECTOR": "connector",
    "ORCHESTRATOR_EVENT": "event",
    "ORCHESTRATOR_EVENT_OBJECT_TYPE": "object",
    "ORCHESTRATOR_EVENT_OBJECT_ID": "id",
}


def machine_environment() -> dict[str, str]:
    """The robot's own, less its settings and its Python."""
    environment = {name: value for name, value in os.environ.items() if not OWN_VARIABLES.fullmatch(name)}
    own = Path(sys.executable).parent if sys.prefix != sys.base_prefix else None
    environment["PATH"] = os.pathsep.join(entry for entry in os.get_exec_path() if Path(entry) != own)
    return environment


@dataclass
class Workspace:
    order: JobSpec
    root: Path
    robot_folder: RobotFolder
    client: Client
    runner: Runner

    @property
    def folder(self) -> Path:
        """Where the script runs."""
        return self.root / "work"

    @property
    def stop_file(self) -> Path:
        return self.root / "stop"

    @property
    def event_file(self) -> Path:
        return self.root / "event.json"

    @cached_property
    def environment(self) -> dict[str, str]:
        order, own = self.order, self.order["launch"]["environment"]
        environment = machine_environment() | {"PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8:replace"} | own
        environment |= {
            "PYTHONPATH": os.pathsep.join(filter(None, [str(self.robot_folder.sdk), own.get("PYTHONPATH")])),
            "ORCHESTRATOR_JOB_ID": str(order["id"]),
            "ORCHESTRATOR_ARGUMENTS": order["arguments"],
            "ORCHESTRATOR_URL": self.client.url,
            "ORCHESTRATOR_JOB_TOKEN": order["token"],
            "ORCHESTRATOR_STOP_FILE": str(self.stop_file),
            "ORCHESTRATOR_EVENT_FILE": str(self.event_file),
        }
        for event in order["events"][:1]:
            if event["kind"] == "connector" and event["data"]:
                environment |= {name: str(event["data"][key]) for name, key in CONNECTOR_VARIABLES.items()}
        return environment

    def extend_path(self, variable: str, *, first: Path | None = None, last: Path | None = None) -> None:
        entries = [first, self.environment.get(variable), last]
        self.environment[variable] = os.pathsep.join(str(entry) for entry in entries if entry)

    def prepare(self) -> None:
        self.folder.mkdir()
        events = [self._with_local_files(event) for event in self.order["events"]]
        extra = {"default_item": item} if (item := self.order["launch"].get("default_item")) else {}
        content = json.dumps({"trigger": self.order["trigger"], "events": events} | extra, ensure_ascii=False)
        self.event_file.write_text(content, "utf-8")

    def _with_local_files(self, event: dict[str, Any]) -> dict[str, Any]:
        local: dict[str, Any] = event | {"files": []}
        for file in event["files"]:
            path = str(self.fetch(file))
            if role := file.get("role"):  # Such as a mail's `raw`, which is no attachment.
                local |= {role: path, "data": local["data"] | {role: path}}
            else:
                local["files"].append({"name": file["name"], "path": path})
        return local

    def fetch(self, file: RemoteFile) -> Path:
        target = self.root / "files" / str(file["blob"]) / safe_file_name(file["name"])
        target.parent.mkdir(parents=True, exist_ok=True)
        path = f"/jobs/{self.order['id']}/files/{file['blob']}"
        digest = self.client.persist(lambda: self.client.download(path, target), unless=self.runner.interrupted)
        if digest != file["sha256"]:
            raise CannotStart(f"{file['name']} is corrupt: it does not match its SHA-256 hash.")
        return target
