"""The command `backup`."""

from pathlib import Path

from django.core.management.base import CommandError, CommandParser
from django.db import connection

from operations import backups
from orchestrator.management.base import ProductCommand
from orchestrator.text.progress import show_progress
from orchestrator.vault.keys import private_home


class Command(ProductCommand):
    help = "Writes the database, with all stored files, to one file. The server may be running."
    example = "orchestrator backup monday.zip --with-keys"
    needs_database = False  # It must not migrate: a backup is often taken just before an upgrade.

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument(
            "--with-keys",
            action="store_true",
            help="anyone with the file can then read all secrets",
        )

    def handle(self, file: Path, with_keys: bool, **_: object) -> None:
        home = private_home()
        if not connection.introspection.table_names():
            raise CommandError(f"The database is empty. Is {home} the server's home?")
        with show_progress() as progress:
            backups.write(file, progress, with_keys=with_keys)
        advice = "It holds the keys: keep it safe." if with_keys else "Keep the vault key too: a restore needs it."
        self.stdout.write(f"Wrote {file}. {advice}")
