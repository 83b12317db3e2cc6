"""The events that a job was started for, and their files."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from robot_orchestrator_sdk.payloads import EventFields

# Windows reserves these file names for devices.
_DEVICE_NAME = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)\s*(\.|$)", re.IGNORECASE)
_MAX_STEM_BYTES = 100
_MAX_EXTENSION_LENGTH = 20


def safe_file_name(name: str) -> str:
    """Returns a file name that is valid on every system.

    The extension is kept, because programs recognize the type of a file by it.
    """
    cleaned = re.sub(r'[\x00-\x1f\x7f<>:"/\\|?*]', "_", name).strip(" .")
    stem = Path(cleaned).stem.encode()[:_MAX_STEM_BYTES].decode(errors="ignore")
    extension = Path(cleaned).suffix[:_MAX_EXTENSION_LENGTH]
    shortened = stem + extension
    if not shortened or _DEVICE_NAME.match(shortened):
        return f"file{shortened}"
    return shortened


@dataclass
class File:
    # The sender chose this name, so never use it as a path.
    name: str
    path: Path


@dataclass
class Event:
    """Something that made the trigger fire, such as a mail or a scheduled time."""

    key: str = ""
    kind: str = ""
    at: datetime = field(default_factory=lambda: datetime.now(timezone.utc))
    data: dict[str, Any] = field(default_factory=dict)
    files: list[File] = field(default_factory=list)

    @classmethod
    def from_json(cls, event: EventFields) -> Event:
        files = [File(file["name"], Path(file["path"])) for file in event["files"]]
        at = datetime.fromisoformat(event["at"])
        return cls(event["key"], event["kind"], at, event["data"], files)
