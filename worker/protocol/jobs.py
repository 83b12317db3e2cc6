"""What the server tells a robot about a job that it has claimed."""

from typing import Any, NotRequired, TypedDict


class RemoteFile(TypedDict):
    name: str
    blob: int
    sha256: str


class ProcessSpec(TypedDict):
    """A snapshot of the process. It has one of script, command, git and package."""

    environment: dict[str, str]
    style: NotRequired[str]
    script: NotRequired[str]
    command: NotRequired[list[str]]
    git: NotRequired[dict[str, str]]
    package: NotRequired[dict[str, Any]]
    default_item: NotRequired[dict[str, Any]]


class JobSpec(TypedDict):
    id: int
    token: str
    process: str
    arguments: str
    launch: ProcessSpec
    trigger: str | None
    events: list[dict[str, Any]]
    # Seconds from now rather than times, since the robot's clock may be wrong.
    stop_in: float | None
    interrupt_in: float | None


class Result(TypedDict, total=False):
    exit_code: int | None
    was_asked_to_stop: bool
    was_interrupted: bool
    cannot_start: str
    was_lost: bool
    version: str
    ended_at: float
