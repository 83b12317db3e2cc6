"""Writes to the audit log who changed what."""

from collections.abc import Mapping

from auditlog.models import LogEntry
from django.db.models import Model

from orchestrator.access.caller import Caller, folder_id_of

# This maps each changed field to its old and its new value. The values must contain no secret.
Changes = Mapping[str, tuple[object, object]]

_ACTIONS_BY_VERB = {
    "created": LogEntry.Action.CREATE,
    "deleted": LogEntry.Action.DELETE,
    "read": LogEntry.Action.ACCESS,
}


def record(caller: Caller, verb: str, subject: Model, changes: Changes | None = None) -> None:
    has_folder = hasattr(subject, "folder_id") or hasattr(subject, "folder_path")
    folder_id = folder_id_of(subject) if has_folder else None
    LogEntry.objects.log_create(
        subject,
        force_log=True,
        actor=caller.user,
        action=_ACTIONS_BY_VERB.get(verb, LogEntry.Action.UPDATE),
        changes=dict(changes or {}),
        additional_data={"verb": verb, "by": caller.name, "folder": folder_id},
    )
