"""The command `apply`, which saves a configuration file."""

from pathlib import Path

from django.core.management.base import CommandParser

from orchestrator.access.caller import Caller
from orchestrator.config import documents
from orchestrator.editing import files
from orchestrator.editing.apply import Applier
from orchestrator.management.base import ProductCommand, read_at_most
from orchestrator.text.progress import show_progress
from orchestrator.text.words import pluralize


class Command(ProductCommand):
    help = "Creates or updates what a YAML, CSV or XLSX file describes, all or nothing."
    example = "orchestrator apply robots.yaml --dry-run"

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument("--dry-run", action="store_true", help="only show what would change")
        parser.add_argument("--prune", action="store_true", help="delete what the file's lists leave out")
        parser.add_argument("--encoding", default="", help="the code page of a file that is not Unicode")

    def handle(self, file: Path, dry_run: bool, prune: bool, encoding: str, **_: object) -> None:
        with show_progress() as progress:
            progress.start_step("Reading the file")
            document = files.load(file.name, read_at_most(file, documents.MAX_BYTES), encoding)
            applier = Applier(Caller.command_line(), resolves_environment=True, progress=progress)
            changes = applier.apply(document, dry_run=dry_run, prune=prune)
        for change in changes:
            self.stdout.write(str(change))
            for warning in change.warnings():
                self.stderr.write(f"Warning: {warning}", self.style.WARNING)
        if not changes:
            self.stdout.write("No changes.")
        elif dry_run:
            self.stdout.write(f"Dry run: {pluralize(len(changes), 'change')} not saved.")
