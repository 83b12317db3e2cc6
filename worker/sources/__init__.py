"""From a process's source to the command that runs it."""

import sys
from pathlib import Path

from worker.errors import CannotStart
from worker.folder import python_of
from worker.sources import git, package, requirements
from worker.workspace import Workspace


def prepare(workspace: Workspace) -> tuple[list[str], str]:
    """The command, and the commit or version that it runs."""
    launch, python = workspace.order["launch"], workspace.robot_folder.plain_python
    workspace.extend_path("PATH", last=python.parent)  # So that `python` is found on any machine.
    if "command" in launch:
        return launch["command"], ""
    if "script" in launch:
        script = Path(launch["script"]).expanduser().absolute()
        if not script.is_file():
            raise CannotStart(f"The script {script} does not exist on the robot.")
        own = python_of(script.parent / ".venv")
        return _command_for(script, own if own.exists() else python), ""

    if "git" in launch:
        entry, version = launch["git"]["entry"], git.check_out(workspace, launch["git"])
    else:
        entry, version = launch["package"]["entry"], package.unpack(workspace, launch["package"])
    script = workspace.folder / entry
    if not script.is_file():
        raise CannotStart(f"The entry {entry} does not exist in version {version}.")
    if built := requirements.environment_for(workspace, script, version):
        python = python_of(built)
        workspace.extend_path("PATH", first=python.parent)
        workspace.environment["VIRTUAL_ENV"] = str(built)
    for root in (workspace.folder, workspace.folder / "src"):
        workspace.extend_path("PYTHONPATH", last=root if root.is_dir() else None)
    return _command_for(script, python), version


def _command_for(script: Path, python: Path) -> list[str]:
    powershell = "powershell" if sys.platform == "win32" else "pwsh"
    interpreters = {
        ".py": [str(python)],
        ".robot": [str(python), "-m", "robot"],
        ".ps1": [powershell, "-NoProfile", "-NonInteractive", "-ExecutionPolicy", "Bypass", "-File"],
        ".sh": ["bash"],
    }
    if script.suffix.lower() in {".bat", ".cmd"} and sys.platform != "win32":
        raise CannotStart(f"{script.name} needs a Windows robot.")
    return [*interpreters.get(script.suffix.lower(), []), str(script)]
