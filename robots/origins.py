"""What a job needs from whatever created it. The app above provides it, so this one knows no triggers."""

from collections.abc import Collection
from datetime import datetime
from typing import Any, Protocol

from orchestrator.access.caller import Caller
from orchestrator.incidents.models import Channel
from robots.models import Job


class Origins(Protocol):
    def closed(self, origins: Collection[str], now: datetime) -> dict[str, str]:
        """Those whose hours or calendar are closed, each with the reason."""

    def events_of(self, job: Job) -> list[dict[str, Any]]:
        """For its event file."""

    def has_file(self, job: Job, blob_id: int) -> bool: ...

    def channels_of(self, origin: str) -> list[Channel]: ...

    def links_for(self, job: Job, caller: Caller) -> list[tuple[str, Any]]:
        """Labelled objects for the job's page."""

    def run_again(self, job: Job, caller: Caller) -> list[Any]:
        """The replays of its events, if it has any."""


provider: Origins
