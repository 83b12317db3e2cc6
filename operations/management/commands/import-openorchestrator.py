"""The command `import-openorchestrator`."""

import os
import sys
from getpass import getpass
from zoneinfo import ZoneInfo

from django.core.management.base import CommandError, CommandParser

from orchestrator.access.models import DEFAULT_FOLDER_NAME, Folder
from orchestrator.management.base import ProductCommand, get_by_name
from orchestrator.text.progress import show_progress
from orchestrator.times.notation import parse_zone_name

# OpenOrchestrator itself uses these names.
URL_VARIABLE = "OpenOrchestratorConnString"
KEY_VARIABLE = "OpenOrchestratorKey"


class Command(ProductCommand):
    help = "Imports an OpenOrchestrator database. Its key comes from OpenOrchestratorKey, or is asked for."
    example = (
        "orchestrator import-openorchestrator sqlite:///OpenOrchestrator.db --timezone Europe/Copenhagen --dry-run"
    )

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "url", nargs="?", help="by default OpenOrchestratorConnString, which keeps a password off the command line"
        )
        parser.add_argument("--timezone", required=True, metavar="ZONE", help="the time zone of its schedulers")
        parser.add_argument("--folder", default=DEFAULT_FOLDER_NAME, help="the access folder to import into")
        parser.add_argument("--dry-run", action="store_true", help="print the report, but save nothing")

    def handle(self, url: str | None, timezone: str, folder: str, dry_run: bool, **_: object) -> None:
        # SQLAlchemy is slow to import, and `orchestrator --help` imports every command.
        from operations.openorchestrator.database import open_database
        from operations.openorchestrator.importer import Importer

        zone = ZoneInfo(parse_zone_name(timezone))
        url = url or os.environ.get(URL_VARIABLE)
        if not url:
            raise CommandError(f"Give the database's URL, or set {URL_VARIABLE}.")
        key = os.environ.get(KEY_VARIABLE) or _ask_for_key()
        if not key:
            raise CommandError(f"Set {KEY_VARIABLE} to the key that OpenOrchestrator encrypts its credentials with.")
        with open_database(url, key) as database, show_progress() as progress:
            report = Importer(database, zone, get_by_name(Folder, folder), progress).run(dry_run=dry_run)
        self.stdout.write(str(report))
        if dry_run:
            self.stdout.write("Dry run: nothing was saved.")


def _ask_for_key() -> str:
    if sys.stdin.isatty():
        return getpass("OpenOrchestrator's key: ")
    return sys.stdin.readline().strip()
