from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from robot_orchestrator_sdk.backend import Backend
from robot_orchestrator_sdk.events import Event, File
from robot_orchestrator_sdk.items import Item


@dataclass
class Credential:
    username: str
    password: str = field(repr=False)


class Job:
    """The job that this script runs as. Outside a job it has no id, and no page for files or a result."""

    def __init__(self, backend: Backend | None = None) -> None:
        self._backend = backend or Backend()
        self._result: Any = None
        self._item: Item | None = None

    @property
    def id(self) -> int | None:
        return self._backend.job_id()

    @property
    def arguments(self) -> str:
        return self._backend.arguments()

    @property
    def trigger(self) -> str | None:
        return self._backend.event_file().get("trigger")

    @property
    def events(self) -> list[Event]:
        return self._backend.events()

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

    @property
    def default_item(self) -> dict[str, Any] | None:
        """The trigger's `default_item`, with `reference` and `data`. Changing this copy changes nothing."""
        return self._backend.event_file().get("default_item")

    def items(self, queue: str | None = None, *, tags: Sequence[str] = ()) -> Iterator[Item]:
        """Takes items until none is left or a stop is requested. By default from the trigger's queue.

        If the trigger took an item for this job, that one comes first.
        """
        watched = self.event.data if self.event else {}
        if (queue := queue or watched.get("queue")) is None:
            raise ValueError("Name the queue: this job was not started by one.")
        if queue == watched.get("queue") and self.item and self.item.status == "in_progress":
            yield self.item
        while not self.should_stop() and (fields := self._backend.take(queue, list(tags))):
            yield Item(fields, self._backend)

    @property
    def item(self) -> Item | None:
        """The item that the trigger took for this job, with `item_status: in_progress`."""
        if self._item is None and self.event and self.event.kind == "queue":
            fields = self.event.data.get("item")
            self._item = Item(fields, self._backend) if fields and fields["status"] == "in_progress" else None
        return self._item

    def add_item(self, queue: str, data: Any = None, **fields: Any) -> Item | None:
        """With reference, tags, priority, not_before and deadline. None if the reference is a duplicate."""
        return next(iter(self.add_items(queue, [{"data": {} if data is None else data, **fields}])), None)

    def add_items(self, queue: str, items: Iterable[dict[str, Any]]) -> list[Item]:
        """All or nothing, less duplicates. Each has `data`, and may have the fields of `add_item`."""
        return [Item(fields, self._backend) for fields in self._backend.add_items(queue, list(items))]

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
