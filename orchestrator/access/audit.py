"""Who changed what. Changes come from the exported form of an object, which holds no secret."""

from collections.abc import Mapping
from typing import Any

from auditlog.models import LogEntry
from django.db.models import Model

from orchestrator.access.caller import Caller, folder_id_of

Changes = Mapping[str, tuple[Any, Any]]

_ACTIONS = {"created": LogEntry.Action.CREATE, "deleted": LogEntry.Action.DELETE, "read": LogEntry.Action.ACCESS}


def record(caller: Caller, verb: str, subject: Model, changes: Changes | None = None) -> None:
    in_folder = hasattr(subject, "folder_id") or hasattr(subject, "folder_path")
    LogEntry.objects.log_create(
        subject,
        force_log=True,
        actor=caller.user,
        action=_ACTIONS.get(verb, LogEntry.Action.UPDATE),
        changes=dict(changes or {}),
        additional_data={"verb": verb, "by": caller.name, "folder": folder_id_of(subject) if in_folder else None},
    )
