"""From a process's source to the command that runs it."""

import sys
from pathlib import Path

from worker.errors import CannotStart
from worker.paths import python_of
from worker.projects import git, openorchestrator, package, requirements
from worker.workspace import Workspace


def prepare(workspace: Workspace) -> tuple[list[str], str]:
    """The command, and the commit or version that it runs."""
    launch, python = workspace.order["launch"], workspace.robot_folder.plain_python
    workspace.extend_path("PATH", last=python.parent)  # So that `python` is found on any machine.
    version = ""
    if "command" in launch:
        command = launch["command"]
    elif "script" in launch:
        script = Path(launch["script"]).expanduser().absolute()
        if not script.is_file():
            raise CannotStart(f"The script {script} does not exist on the robot.")
        own = python_of(script.parent / ".venv")
        command = _command_for(script, own if own.exists() and "style" not in launch else python)
    elif "git" in launch:
        version = git.check_out(workspace, launch["git"])
        command = _command_for_entry(workspace, launch["git"]["entry"], version)
    else:
        version = package.unpack(workspace, launch["package"])
        command = _command_for_entry(workspace, launch["package"]["entry"], version)
    return command + (openorchestrator.arguments_for(workspace) if "style" in launch else []), version


def _command_for_entry(workspace: Workspace, entry: str, version: str) -> list[str]:
    folder, python = workspace.folder, workspace.robot_folder.plain_python
    has_style = "style" in workspace.order["launch"]
    entry = entry or (openorchestrator.first_main(folder) if has_style else "main.py")
    roots = [root for root in (folder, folder / "src") if root.is_dir()]
    modules = (root.joinpath(*entry.split(".")) for root in roots if all(map(str.isidentifier, entry.split("."))))
    files = (file for module in modules for file in (module / "__main__.py", module.with_suffix(".py")))
    script = next((file for file in (folder / entry, *files) if file.is_file()), None)
    if script is None:
        raise CannotStart(f"The entry {entry} does not exist in version {version}.")
    is_module = script != folder / entry
    if has_style and not is_module:
        return _command_for(script, python)  # Such a main.py builds its own environment.
    if built := requirements.environment_for(workspace, script, version):
        python = python_of(built)
        workspace.extend_path("PATH", first=python.parent)
        workspace.environment["VIRTUAL_ENV"] = str(built)
    for root in roots:
        workspace.extend_path("PYTHONPATH", last=root)
    return [str(python), "-m", entry] if is_module else _command_for(script, python)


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
