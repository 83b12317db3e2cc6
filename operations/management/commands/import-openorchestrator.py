import os
import sys
from getpass import getpass
from typing import Any
from zoneinfo import ZoneInfo

from django.core.management.base import CommandError, CommandParser

from orchestrator.access.models import DEFAULT_FOLDER_NAME, Folder
from orchestrator.management.base import ProductCommand, find
from orchestrator.times.notation import parse_zone_name


class Command(ProductCommand):
    help = "Imports an OpenOrchestrator database. Its key comes from OpenOrchestratorKey, or is asked for."
    example = (
        "orchestrator import-openorchestrator sqlite:///OpenOrchestrator.db --timezone Europe/Copenhagen --dry-run"
    )

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "url", nargs="?", help="by default OpenOrchestratorConnString, which keeps a password off the command line"
        )
        parser.add_argument("--timezone", required=True, metavar="ZONE", help="that of its schedulers")
        parser.add_argument("--folder", default=DEFAULT_FOLDER_NAME, help="the access folder to import into")
        parser.add_argument("--dry-run", action="store_true", help="only report")

    def handle(self, url: str | None, timezone: str, folder: str, dry_run: bool, **_: Any) -> None:
        from operations.openorchestrator.database import open_database  # SQLAlchemy is slow to import.
        from operations.openorchestrator.importer import Importer

        zone = ZoneInfo(parse_zone_name(timezone))
        if not (url := url or _variable("OpenOrchestratorConnString")):
            raise CommandError("Give the database's URL, or set OpenOrchestratorConnString.")
        if not (key := _variable("OpenOrchestratorKey") or _ask_for_key()):
            raise CommandError("Set OpenOrchestratorKey to the key that its credentials are encrypted with.")
        with open_database(url, key) as database:
            self.stdout.write(str(Importer(database, zone, find(Folder, folder)).run(dry_run=dry_run)))
        if dry_run:
            self.stdout.write("Dry run: nothing was saved.")


def _variable(name: str) -> str:
    return os.environ.get(name, "")


def _ask_for_key() -> str:
    return getpass("OpenOrchestrator's key: ") if sys.stdin.isatty() else sys.stdin.readline().strip()
