"""The examples of `orchestrator up --demo`. Their scripts are copied into the home, to be read and changed."""

import shutil
from pathlib import Path

from django.conf import settings

from orchestrator.access.caller import Caller
from orchestrator.config import documents
from orchestrator.editing import registry
from orchestrator.editing.apply import Applier

SOURCE = Path(__file__).parent


def install() -> None:
    """Adds what is missing, and leaves what the user has changed."""
    folder = settings.HOME / "demo"
    folder.mkdir(exist_ok=True)
    for script in (SOURCE / "scripts").glob("*.py"):
        if not (folder / script.name).exists():
            shutil.copy(script, folder)
    document = documents.load((SOURCE / "demo.yaml").read_bytes())
    for process in document["processes"]:
        process["script"] = str(folder / process["script"])
    for watch in (trigger["file"] for trigger in document["triggers"] if "file" in trigger):
        watch["path"] = str(inbox := folder / watch["path"])
        if not inbox.exists():
            inbox.mkdir()
            (inbox / "first-invoice.txt").write_text("250")
    for name, entries in document.items():
        present = set(registry.named(name).rows().values_list("name", flat=True))
        entries[:] = [entry for entry in entries if entry["name"] not in present]
    Applier(Caller.command_line()).apply(document)
