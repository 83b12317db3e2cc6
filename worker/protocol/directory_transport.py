"""The embedded broker: a folder for each queue, a file for each message."""

import os
import time
import uuid
from contextlib import suppress
from pathlib import Path
from queue import Empty
from typing import Any

from kombu.transport import virtual
from kombu.utils import json


class Channel(virtual.Channel):
    do_restore = False

    def _folder(self, queue: str) -> Path:
        client: Any = self.connection.client
        return Path(client.transport_options["folder"], queue)

    def _names(self, queue: str) -> list[str]:
        try:
            return sorted(name for name in os.listdir(self._folder(queue)) if name.endswith(".json"))  # noqa: PTH208
        except FileNotFoundError:
            return []

    def _put(self, queue: str, message: Any, **_: Any) -> None:
        folder = self._folder(queue)
        folder.mkdir(parents=True, exist_ok=True)
        # Written under another name first, so that no reader sees half of it.
        draft = folder / f"{time.time_ns():020}-{uuid.uuid4().hex}.draft"
        draft.write_text(json.dumps(message), "utf-8")
        draft.rename(draft.with_suffix(".json"))

    def _get(self, queue: str, timeout: float | None = None) -> Any:
        for name in self._names(queue):
            path = self._folder(queue) / name
            # Of two readers only one can remove it. A file cut short by a power cut is dropped.
            with suppress(FileNotFoundError, PermissionError, ValueError):
                content = path.read_bytes()
                path.unlink()
                return json.loads(content)
        raise Empty

    def _size(self, queue: str) -> int:
        return len(self._names(queue))

    def _purge(self, queue: str) -> int:
        names = self._names(queue)
        for name in names:
            (self._folder(queue) / name).unlink(missing_ok=True)
        return len(names)


class Transport(virtual.Transport):
    Channel = Channel
    polling_interval = 0.05
    driver_type = driver_name = "folder"
