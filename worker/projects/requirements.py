"""Builds a virtual environment with uv for each set of requirements, and reuses it afterwards."""

import hashlib
import json
import re
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path

from uv import find_uv_bin

from worker.errors import CannotStart
from worker.paths import remove_directory, venv_python
from worker.workspace import Workspace, inherited_environment

# This matches requirements that refer to other files of the project, such as `-r base.txt`.
LOCAL_REFERENCE = re.compile(rb'^\s*(-[erc]|--(edit|req|con)|\.|[\w-]+/)|file:|"(path|workspace)":', re.MULTILINE)


@dataclass
class Requirements:
    # The directory that contains the pyproject.toml or requirements.txt.
    directory: Path
    content: bytes
    is_from_pyproject: bool


def prepare_venv(workspace: Workspace, script: Path, version: str) -> Path | None:
    """Returns the virtual environment for the script, or None if it has no requirements."""
    requirements = _find_nearest_requirements(script, workspace.working_directory)
    if requirements is None:
        return None
    key = _make_cache_key(requirements, workspace.spec["process"], version)
    venv = workspace.robot_directory.cache / "environments" / key
    venv.parent.mkdir(parents=True, exist_ok=True)
    # The marker is written last, so that an interrupted build is not taken for a complete one.
    built_marker = venv / "built"
    with workspace.runner.lock_cache(venv):
        if not built_marker.exists() or not venv_python(venv).exists():
            workspace.runner.log.append_robot_message("Building the Python environment")
            remove_directory(venv)
            _build_venv(workspace, requirements, venv)
            built_marker.touch()
    return venv


def _find_nearest_requirements(script: Path, project: Path) -> Requirements | None:
    for directory in script.parents:
        if not directory.is_relative_to(project):
            break
        dependencies = _read_dependencies(directory / "pyproject.toml")
        if dependencies:
            return Requirements(directory, dependencies, is_from_pyproject=True)
        requirements_file = directory / "requirements.txt"
        if requirements_file.is_file():
            return Requirements(directory, requirements_file.read_bytes(), is_from_pyproject=False)
    return None


def _read_dependencies(pyproject: Path) -> bytes | None:
    """Returns only the settings that affect the virtual environment.

    A change elsewhere in the file, such as a new version number, then causes no new build.
    """
    if not pyproject.is_file():
        return None
    try:
        content = tomllib.loads(pyproject.read_text("utf-8-sig"))
    except ValueError as error:
        raise CannotStart(f"pyproject.toml cannot be read: {error}.") from error
    project = content.get("project", {})
    if not project:
        return None
    if "dependencies" not in project and pyproject.with_name("requirements.txt").exists():
        return None
    uv_settings = content.get("tool", {}).get("uv")
    settings = [project.get("dependencies"), project.get("requires-python"), uv_settings]
    return json.dumps(settings, default=str).encode()


def _make_cache_key(requirements: Requirements, process_name: str, version: str) -> str:
    pins = []
    for name in ("uv.lock", ".python-version"):
        path = requirements.directory / name
        if path.is_file():
            pins.append(path.read_bytes())
    # Files that the requirements refer to can change while the requirements stay the same.
    # In that case each version of the process gets its own virtual environment.
    process_version = ""
    if LOCAL_REFERENCE.search(requirements.content):
        process_version = json.dumps([process_name, version])
    inputs = [requirements.content, pins, process_version, sys.version]
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:24]


def _build_venv(workspace: Workspace, requirements: Requirements, venv: Path) -> None:
    environment = {
        **inherited_environment(),
        **workspace.process_spec["environment"],
        "UV_PROJECT_ENVIRONMENT": str(venv),
        "NO_COLOR": "1",
        # The job's PATH ends with the robot's Python, so uv downloads another only if it must.
        "PATH": workspace.environment["PATH"],
    }
    for arguments in _list_uv_commands(requirements, venv):
        workspace.runner.run_tool(
            [find_uv_bin(), "--quiet", *arguments],
            requirements.directory,
            environment,
            error_message="The Python environment cannot be built",
        )


def _list_uv_commands(requirements: Requirements, venv: Path) -> list[list[str]]:
    if requirements.is_from_pyproject:
        return [["sync", "--no-install-project", "--no-dev", "--no-editable"]]
    pins_python = (requirements.directory / ".python-version").exists()
    python_option = [] if pins_python else ["--python", sys.executable]
    return [
        ["venv", "--no-project", *python_option, str(venv)],
        ["pip", "install", "--no-editable", "--python", str(venv), "--requirements", "requirements.txt"],
    ]
