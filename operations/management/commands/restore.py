"""The command `restore`."""

from pathlib import Path

from django.core.management.base import CommandParser

from operations import backups
from orchestrator.management.base import ProductCommand
from orchestrator.text.progress import show_progress


class Command(ProductCommand):
    help = "Reads a backup into an empty database. The server then starts in maintenance."
    example = "orchestrator restore monday.zip"
    needs_database = False  # The database must stay empty until the backup is loaded.

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, file: Path, **_: object) -> None:
        with show_progress() as progress:
            period_id = backups.restore(file, progress)
        self.stdout.write(
            "Restored. What was waiting at the time of the backup may have been done since, so no job starts yet.\n"
            "Start the server, cancel what must not run again, and end the maintenance period in the console\n"
            f"or with POST /api/v1/holds/{period_id}/end."
        )
