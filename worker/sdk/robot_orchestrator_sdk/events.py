from __future__ import annotations

import re
from dataclasses import dataclass, field
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)\s*(\.|$)", re.IGNORECASE)  # on Windows


def safe_file_name(name: str) -> str:
    """On every system, with its ending kept so that programs know the kind."""
    cleaned = re.sub(r'[\x00-\x1f\x7f<>:"/\\|?*]', "_", name).strip(" .")
    stem, ending = Path(cleaned).stem, Path(cleaned).suffix[:20]
    short = stem.encode()[:100].decode(errors="ignore") + ending
    return f"file{short}" if not short or _DEVICE.match(short) else short


@dataclass
class File:
    name: str  # as its sender wrote it: never use it as a path
    path: Path


@dataclass
class Event:
    """What made the trigger fire."""

    key: str = ""
    kind: str = ""
    at: datetime = field(default_factory=lambda: datetime.now(timezone.utc))
    data: dict[str, Any] = field(default_factory=dict)
    files: list[File] = field(default_factory=list)

    @classmethod
    def from_json(cls, event: dict[str, Any]) -> Event:
        files = [File(file["name"], Path(file["path"])) for file in event["files"]]
        return cls(event["key"], event["kind"], datetime.fromisoformat(event["at"]), event["data"], files)
