"""OpenOrchestrator's queue element, which is a queue item in Robot Orchestrator."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID


class QueueStatus(enum.Enum):
    NEW = "New"
    IN_PROGRESS = "In Progress"
    DONE = "Done"
    FAILED = "Failed"
    ABANDONED = "Abandoned"


@dataclass(eq=False)
class QueueElement:
    id: UUID | None = None
    queue_name: str | None = None
    status: QueueStatus | None = None
    data: str | None = None
    reference: str | None = None
    created_date: datetime | None = None
    start_date: datetime | None = None
    end_date: datetime | None = None
    message: str | None = None
    created_by: str | None = None
