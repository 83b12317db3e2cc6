"""`style: openorchestrator`: a robot is started as OpenOrchestrator would start it."""

from pathlib import Path
from uuid import NAMESPACE_URL, UUID, uuid5

from worker.errors import CannotStart
from worker.workspace import Workspace

# Where OpenOrchestrator passes its connection string and its key. No secret goes on a command line here.
PLACEHOLDERS = ("robot-orchestrator", "no-key-is-needed")


def first_main(folder: Path) -> str:
    found = min(folder.rglob("main.py"), key=lambda path: (len(path.parts), path), default=None)
    if found is None:
        raise CannotStart("The project has no main.py.")
    return found.relative_to(folder).as_posix()


def arguments_for(workspace: Workspace) -> list[str]:
    order = workspace.order
    workspace.extend_path("PYTHONPATH", first=workspace.robot_folder.compat)
    # The import may have had to give the process another name than its robot knows.
    name = workspace.environment.get("OPENORCHESTRATOR_PROCESS_NAME", order["process"])
    trigger_id = uuid5(NAMESPACE_URL, order["trigger"] or "")
    return [name, *PLACEHOLDERS, order["arguments"], str(trigger_id), str(UUID(int=order["id"]))]
