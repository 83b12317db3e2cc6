from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser
from django.utils import timezone

from orchestrator.access.caller import Caller
from orchestrator.access.models import Folder
from orchestrator.management.base import ProductCommand, find
from robots import publishing


class Command(ProductCommand):
    help = "Publishes a folder as a new version of a package."
    example = "orchestrator publish ./invoices --version 1.4"

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("directory", type=Path, metavar="DIR")
        parser.add_argument("--name", help="by default from pyproject.toml, or the folder's name")
        parser.add_argument("--version", help="by default from pyproject.toml, or the next whole number")
        parser.add_argument("--folder", help="the access folder of a new package")

    def handle(self, directory: Path, name: str | None, version: str | None, folder: str | None, **_: Any) -> None:
        own_name, own_version = publishing.identity_of(directory)
        began = timezone.now()
        published = publishing.publish(
            Caller.command_line(),
            name or own_name,
            version or own_version,
            publishing.archive_of(directory),
            find(Folder, folder) if folder else None,
        )
        self.stdout.write(
            f"published {published}"
            if published.published_at >= began
            else f"unchanged: {published} has the same files"
        )
