"""One Python environment for each set of requirements, built by uv and then reused."""

import hashlib
import json
import re
import sys
import tomllib
from pathlib import Path

from uv import find_uv_bin

from worker.errors import CannotStart
from worker.paths import python_of, remove_tree
from worker.workspace import Workspace, machine_environment

# Requirements that point at other files of the project, which may change while they themselves do not.
LOCAL_REFERENCE = re.compile(rb'^\s*(-[erc]|--(edit|req|con)|\.|[\w-]+/)|file:|"(path|workspace)":', re.MULTILINE)


def environment_for(workspace: Workspace, entry: Path, version: str) -> Path | None:
    """For the requirements that are nearest to the entry, if it has any."""
    for project in (folder for folder in entry.parents if folder.is_relative_to(workspace.folder)):
        if declared := _declared_in(project / "pyproject.toml"):
            return _built(workspace, project, declared, version, from_pyproject=True)
        if (listed := project / "requirements.txt").is_file():
            return _built(workspace, project, listed.read_bytes(), version, from_pyproject=False)
    return None


def _declared_in(pyproject: Path) -> bytes:
    """Only what bears on the environment, so that a new version number builds nothing."""
    if not pyproject.is_file():
        return b""
    try:
        content = tomllib.loads(pyproject.read_text("utf-8-sig"))
    except ValueError as error:
        raise CannotStart(f"pyproject.toml cannot be read: {error}.") from error
    project = content.get("project", {})
    if not project or ("dependencies" not in project and pyproject.with_name("requirements.txt").exists()):
        return b""
    declared = [project.get("dependencies"), project.get("requires-python"), content.get("tool", {}).get("uv")]
    return json.dumps(declared, default=str).encode()


def _built(workspace: Workspace, project: Path, declared: bytes, version: str, *, from_pyproject: bool) -> Path:
    pins = [path.read_bytes() for name in ("uv.lock", ".python-version") if (path := project / name).is_file()]
    source = json.dumps([workspace.order["process"], version]) if LOCAL_REFERENCE.search(declared) else ""
    key = hashlib.sha256(repr([declared, pins, source, sys.version]).encode()).hexdigest()[:24]
    target = workspace.robot_folder.cache / "environments" / key
    target.parent.mkdir(parents=True, exist_ok=True)
    with workspace.runner.holding(target):
        if not (target / "built").exists() or not python_of(target).exists():
            workspace.runner.log.note("Building the Python environment")
            remove_tree(target)
            _build(workspace, project, target, from_pyproject=from_pyproject)
            (target / "built").touch()
    return target


def _build(workspace: Workspace, project: Path, target: Path, *, from_pyproject: bool) -> None:
    environment = machine_environment() | workspace.order["launch"]["environment"]
    environment |= {"UV_PROJECT_ENVIRONMENT": str(target), "NO_COLOR": "1"}
    # Last on the path, so that uv downloads no Python while the robot's own will do.
    environment["PATH"] = workspace.environment["PATH"]
    steps = [["sync", "--no-install-project", "--no-dev", "--no-editable"]]
    if not from_pyproject:
        python = [] if (project / ".python-version").exists() else ["--python", sys.executable]
        steps = [
            ["venv", "--no-project", *python, str(target)],
            ["pip", "install", "--no-editable", "--python", str(target), "--requirements", "requirements.txt"],
        ]
    for step in steps:
        command = [find_uv_bin(), "--quiet", *step]
        workspace.runner.tool(command, project, environment, failure="The Python environment cannot be built")
