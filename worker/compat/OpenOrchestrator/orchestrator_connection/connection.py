"""Robots call these by keyword, so the names of the parameters are OpenOrchestrator's."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any
from uuid import UUID

from robot_orchestrator_sdk import NotFound, job
from robot_orchestrator_sdk.backend import Backend, once

from OpenOrchestrator.database.constants import Constant, Credential
from OpenOrchestrator.database.queues import QueueElement, QueueStatus

__all__ = ["Constant", "Credential", "OrchestratorConnection", "QueueElement", "QueueStatus"]

LONGEST_MESSAGE = 8000

_backend = Backend()


def _call(operation: str, **body: Any) -> Any:
    try:
        return _backend.connection.call("POST", "openorchestrator", operation, body=body, headers=once())
    except NotFound:
        raise ValueError("No queue element with the given id was found.") from None


def _cut(message: object) -> str:
    text, half = str(message).replace("\0", ""), LONGEST_MESSAGE // 2
    return text if len(text) <= LONGEST_MESSAGE else text[:half] + text[-half:]


def _element(fields: dict[str, Any], queue_name: str) -> QueueElement:
    for name in ("created_date", "start_date", "end_date"):
        fields[name] = fields[name] and datetime.fromisoformat(fields[name]).astimezone().replace(tzinfo=None)
    return QueueElement(
        **{
            **fields,
            "id": UUID(fields["id"]),
            "status": QueueStatus[fields["status"].upper()],
            "queue_name": queue_name,
        }
    )


def _asset(name: str, kind: str) -> tuple[str, dict[str, str]]:
    """A constant and a credential may share a name there, and then the import has marked one of them."""
    plain = " ".join(name.replace("/", "-").split()).strip(".")
    for candidate in (f"{plain} ({kind})", plain):
        with suppress(NotFound):
            asset = _backend.read_asset(candidate)
            if bool(asset["username"] or asset["password"]) == (kind == "credential"):
                return candidate, asset
    raise ValueError(f"No {kind} with name '{name}' was found.")


class OrchestratorConnection:
    def __init__(
        self,
        process_name: str,
        connection_string: str,
        crypto_key: str,
        process_arguments: str,
        trigger_id: str | None = None,
        job_id: str | None = None,
    ) -> None:
        self.process_name, self.process_arguments = process_name, process_arguments
        self.trigger_id, self.job_id = trigger_id, job_id

    def __repr__(self) -> str:
        return f"OrchestratorConnection - Process name: {self.process_name}"

    @classmethod
    def create_connection_from_args(cls) -> OrchestratorConnection:
        return cls(*sys.argv[1:7])

    def log_trace(self, message: str) -> None:
        self._log("TRACE", message)

    def log_info(self, message: str) -> None:
        self._log("INFO", message)

    def log_error(self, message: str) -> None:
        self._log("ERROR", message)

    def _log(self, level: str, message: str) -> None:
        sys.stderr.write(f"[{level}] {_cut(message)}\n")

    def get_constant(self, constant_name: str) -> Constant:
        return Constant(constant_name, _asset(constant_name, "constant")[1]["value"])

    def get_credential(self, credential_name: str) -> Credential:
        _, asset = _asset(credential_name, "credential")
        return Credential(credential_name, asset["username"], asset["password"])

    def update_constant(self, constant_name: str, new_value: str) -> None:
        job.set_asset(_asset(constant_name, "constant")[0], str(new_value))

    def update_credential(self, credential_name: str, new_username: str, new_password: str) -> None:
        job.set_credential(_asset(credential_name, "credential")[0], new_username, new_password)

    def create_queue_element(
        self, queue_name: str, reference: str | None = None, data: str | None = None, created_by: str | None = None
    ) -> QueueElement:
        return _element(
            _call("create", queue=queue_name, elements=[[reference, data]], created_by=created_by)["element"],
            queue_name,
        )

    def bulk_create_queue_elements(
        self,
        queue_name: str,
        references: Sequence[str | None],
        data: Sequence[str | None],
        created_by: str | None = None,
    ) -> None:
        if not references or not data:
            raise ValueError(f"No {'data' if references else 'reference'} strings were given.")
        if len(references) != len(data):
            raise ValueError(
                f"The number of references and data strings don't match: {len(references)} != {len(data)}."
            )
        _call(
            "create",
            queue=queue_name,
            elements=[[reference, data[at]] for at, reference in enumerate(references)],
            created_by=created_by,
        )

    def get_next_queue_element(
        self, queue_name: str, reference: str | None = None, set_status: bool = True
    ) -> QueueElement | None:
        found = (
            None
            if job.should_stop()
            else _call("next", queue=queue_name, reference=reference, take=set_status)["element"]
        )
        return _element(found, queue_name) if found else None

    def get_queue_elements(
        self,
        queue_name: str,
        reference: str | None = None,
        status: QueueStatus | None = None,
        offset: int = 0,
        limit: int | None = 100,
        from_date: datetime | None = None,
        to_date: datetime | None = None,
    ) -> tuple[QueueElement, ...]:
        filters = {"reference": reference, "status": status and status.name.lower(), "start": from_date, "end": to_date}
        found = _call("list", queue=queue_name, offset=offset or 0, limit=limit or None, **filters)["elements"]
        return tuple(_element(fields, queue_name) for fields in found)

    def set_queue_element_status(self, element_id: str | UUID, status: QueueStatus, message: str | None = None) -> None:
        _call("set-status", id=UUID(str(element_id)), status=status.name.lower(), message=message and _cut(message))

    def delete_queue_element(self, element_id: str | UUID) -> None:
        _call("delete", id=UUID(str(element_id)))

    def is_trigger_pausing(self) -> bool:
        return job.should_stop() or bool(_call("trigger", pause=False)["is_paused"])

    def pause_my_trigger(self) -> None:
        _call("trigger", pause=True)
