"""For your own tests: runs a script's code against a job that exists only in memory.

with fake_job(credentials={"erp": ("bot", "secret")}, items={"invoices": [{"amount": 5}]}) as fake:
    main()
assert fake.queues["invoices"][0].status == "done"
"""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from robot_orchestrator_sdk import Job, job
from robot_orchestrator_sdk.backend import Backend
from robot_orchestrator_sdk.connection import to_json
from robot_orchestrator_sdk.errors import NotFound
from robot_orchestrator_sdk.events import Event, File

_ids = count(1)


@dataclass
class FakeItem:
    data: Any = None
    reference: str = ""
    tags: list[str] = field(default_factory=list)
    files: list[File] = field(default_factory=list)
    status: str = "new"
    ending: str = ""
    output: Any = None
    error: str = ""
    id: int = field(default_factory=lambda: next(_ids))


class FakeJob(Backend):
    """What the script has done can be read from `assets`, `queues`, `files` and `result`."""

    def __init__(self, arguments: str, events: list[Event], default_item: dict[str, Any] | None) -> None:
        self._arguments, self._events, self._default_item = arguments, events, default_item
        self.assets: dict[str, dict[str, str]] = {}
        self.queues: dict[str, list[FakeItem]] = defaultdict(list)
        self.files: dict[str, bytes] = {}
        self.result: Any = None
        self.stop_requested = False

    def job_id(self) -> int:
        return 1

    def arguments(self) -> str:
        return self._arguments

    def should_stop(self) -> bool:
        return self.stop_requested

    def events(self) -> list[Event]:
        return self._events

    def event_file(self) -> dict[str, Any]:
        return {"trigger": "test" if self._events else None, "default_item": self._default_item}

    def read_asset(self, name: str) -> dict[str, str]:
        if name not in self.assets:
            raise NotFound(f"There is no asset {name!r}.")
        return {"value": "", "username": "", "password": "", **self.assets[name]}

    def write_asset(self, name: str, fields: dict[str, str]) -> None:
        self.assets[name] = {**self.read_asset(name), **fields}

    def attach(self, name: str, content: bytes) -> None:
        self.files[name] = content

    def set_result(self, result: Any) -> None:
        self.result = json.loads(to_json(result))

    def add_items(self, queue: str, items: list[dict[str, Any]]) -> list[dict[str, Any]]:
        added = [FakeItem(i.get("data"), i.get("reference", ""), i.get("tags", [])) for i in json.loads(to_json(items))]
        self.queues[queue] += added
        return [_fields(item) for item in added]

    def take(self, queue: str, tags: list[str]) -> dict[str, Any] | None:
        for item in self.queues[queue]:
            if item.status == "new" and not item.ending and set(tags) <= set(item.tags):
                item.status = "in_progress"
                return _fields(item)
        return None

    def settle(self, item_id: int, result: dict[str, Any]) -> str:
        item = next(item for items in self.queues.values() for item in items if item.id == item_id)
        item.ending, item.output, item.error = result["ending"], result["output"], result.get("error", "")
        item.status = {"done": "done", "deferred": "new"}.get(item.ending, "failed")
        return item.status

    def item_file(self, item_id: int, file: dict[str, Any]) -> File:
        return File(file["name"], file["path"])


def _fields(item: FakeItem) -> dict[str, Any]:
    return {**vars(item), "retries": 0, "files": [{**vars(file), "role": ""} for file in item.files]}


@contextmanager
def fake_job(
    *,
    arguments: str = "",
    assets: Mapping[str, str] | None = None,
    credentials: Mapping[str, tuple[str, str]] | None = None,
    items: Mapping[str, Iterable[Any]] | None = None,
    events: Iterable[Event] = (),
    default_item: dict[str, Any] | None = None,
) -> Iterator[FakeJob]:
    """Each of `items` is a FakeItem, or just its data."""
    fake = FakeJob(arguments, list(events), default_item)
    fake.assets.update({name: {"value": value} for name, value in (assets or {}).items()})
    fake.assets.update({name: {"username": u, "password": p} for name, (u, p) in (credentials or {}).items()})
    for queue, entries in (items or {}).items():
        fake.queues[queue] = [entry if isinstance(entry, FakeItem) else FakeItem(entry) for entry in entries]
    real = vars(job).copy()
    vars(job).update(vars(Job(fake)))  # In place, since scripts have imported it.
    try:
        yield fake
    finally:
        vars(job).update(real)
