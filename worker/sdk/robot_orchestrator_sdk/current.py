from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from robot_orchestrator_sdk.backend import Backend
from robot_orchestrator_sdk.events import Event, File


@dataclass
class Credential:
    username: str
    password: str = field(repr=False)


class Job:
    """The job that this script runs as. Outside a job it has no id, and no page for files or a result."""

    def __init__(self) -> None:
        self._backend = Backend()
        self._result: Any = None

    @property
    def id(self) -> int | None:
        return self._backend.job_id()

    @property
    def arguments(self) -> str:
        return self._backend.arguments()

    @property
    def trigger(self) -> str | None:
        return self._backend.events()[0]

    @property
    def events(self) -> list[Event]:
        return self._backend.events()[1]

    @property
    def event(self) -> Event | None:
        """The first event. Only a batch of mails has more."""
        return next(iter(self.events), None)

    @property
    def files(self) -> list[File]:
        return [file for event in self.events for file in event.files]

    def should_stop(self) -> bool:
        return self._backend.should_stop()

    def asset(self, name: str) -> str:
        return self._backend.read_asset(name)["value"]

    def credential(self, name: str) -> Credential:
        asset = self._backend.read_asset(name)
        return Credential(asset["username"], asset["password"])

    def set_asset(self, name: str, value: str) -> None:
        self._backend.write_asset(name, {"value": value})

    def set_credential(self, name: str, username: str, password: str) -> None:
        self._backend.write_asset(name, {"username": username, "password": password})

    def attach(self, path: str | os.PathLike[str], name: str | None = None) -> None:
        """Shows the file on the job's page, in place of any other of the same name."""
        self._backend.attach(name or Path(path).name, Path(path).read_bytes())

    @property
    def result(self) -> Any:
        """Anything that JSON can hold. Assigning it stores it as the job's output."""
        return self._result

    @result.setter
    def result(self, result: Any) -> None:
        self._backend.set_result(result)
        self._result = result
