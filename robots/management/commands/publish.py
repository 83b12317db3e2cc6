"""The command `publish`, which uploads a package."""

from pathlib import Path

from django.core.management.base import CommandParser
from django.utils import timezone

from orchestrator.access.caller import Caller
from orchestrator.access.models import Folder
from orchestrator.management.base import ProductCommand, get_by_name
from robots import publishing


class Command(ProductCommand):
    help = "Publishes a directory as a new version of a package."
    example = "orchestrator publish ./invoices --version 1.4"

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("directory", type=Path, metavar="DIR")
        parser.add_argument("--name", help="by default from pyproject.toml, or the directory's name")
        parser.add_argument("--version", help="by default from pyproject.toml, or the next whole number")
        parser.add_argument("--folder", help="the access folder of a new package")

    def handle(self, directory: Path, name: str | None, version: str | None, folder: str | None, **_: object) -> None:
        default_name, default_version = publishing.read_name_and_version(directory)
        started_at = timezone.now()
        published = publishing.publish(
            Caller.command_line(),
            name or default_name,
            version or default_version,
            publishing.pack_directory(directory),
            get_by_name(Folder, folder) if folder else None,
        )
        if published.published_at >= started_at:
            self.stdout.write(f"published {published}")
        else:
            self.stdout.write(f"unchanged: {published} has the same files")
