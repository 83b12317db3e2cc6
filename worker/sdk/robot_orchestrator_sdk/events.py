from __future__ import annotations

from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any


@dataclass
class File:
    name: str  # as its sender wrote it: never use it as a path
    path: Path


@dataclass
class Event:
    """What made the trigger fire."""

    key: str = ""
    kind: str = ""
    at: datetime = field(default_factory=lambda: datetime.now(UTC))
    data: dict[str, Any] = field(default_factory=dict)
    files: list[File] = field(default_factory=list)

    @classmethod
    def from_json(cls, event: dict[str, Any]) -> Event:
        files = [File(file["name"], Path(file["path"])) for file in event["files"]]
        return cls(event["key"], event["kind"], datetime.fromisoformat(event["at"]), event["data"], files)
