from __future__ import annotations

import traceback
from datetime import datetime, timedelta, timezone
from types import TracebackType
from typing import Any

from robot_orchestrator_sdk.backend import Backend
from robot_orchestrator_sdk.connection import is_storable
from robot_orchestrator_sdk.errors import BusinessError
from robot_orchestrator_sdk.events import File


class Item:
    """One piece of work. `with item:` settles it: as done, or as failed if the block raises."""

    def __init__(self, fields: dict[str, Any], backend: Backend) -> None:
        self.id: int = fields["id"]
        self.reference: str = fields["reference"]
        self.data: Any = fields["data"]
        self.tags: list[str] = fields["tags"]
        self.status: str = fields["status"]
        self.retries: int = fields["retries"]
        self.output: Any = None
        self._files: list[dict[str, Any]] = fields["files"]
        self._backend = backend

    def __repr__(self) -> str:
        return f"<Item {self.id} {self.reference}>"

    @property
    def files(self) -> list[File]:
        """Those of the mail or file that it came from, fetched on first use."""
        return [self._backend.item_file(self.id, file) for file in self._files if not file["role"]]

    @property
    def raw(self) -> File | None:
        """The whole mail that it came from."""
        return next((self._backend.item_file(self.id, file) for file in self._files if file["role"] == "raw"), None)

    def done(self) -> None:
        self._settle("done")

    def fail(self, error: str, *, business: bool = False) -> None:
        """A business failure is final. Any other is retried as the queue allows."""
        self._settle("business_failure" if business else "system_failure", error=error)

    def defer(self, until: datetime | timedelta) -> None:
        """Puts it back for later, at no cost in retries."""
        moment = datetime.now(timezone.utc) + until if isinstance(until, timedelta) else until.astimezone()
        self._settle("deferred", not_before=moment.isoformat())

    def _settle(self, ending: str, **result: str) -> None:
        if not is_storable(self.output):  # The work is done, which matters more than the form of its output.
            self.output = repr(self.output)
        self.status = self._backend.settle(self.id, {"ending": ending, "output": self.output, **result})

    def __enter__(self) -> Item:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> bool:
        if self.status != "in_progress" or not (error is None or isinstance(error, Exception)):
            return False
        if error is None:
            self.done()
        elif isinstance(error, BusinessError):
            self.fail(str(error), business=True)
        else:
            traceback.print_exception(type(error), error, trace)
            self.fail(f"{type(error).__name__}: {error}")
        return True  # One bad item does not end the loop.
