"""The command `export`, which writes a configuration file."""

import sys
from pathlib import Path

from django.core.management.base import CommandError, CommandParser

from orchestrator.access.caller import Caller
from orchestrator.editing import files
from orchestrator.management.base import ProductCommand


class Command(ProductCommand):
    help = "Writes the configuration as `apply` reads it, without secrets. CSV and XLSX have only the triggers."
    example = "orchestrator export --output robots.yaml"

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--format", choices=files.FORMATS, help="by default the extension of --output, or yaml")
        parser.add_argument("--output", type=Path, help="by default standard output")

    def handle(self, output: Path | None, format: str | None, **_: object) -> None:
        file_format = format or files.format_of(output.name if output else "")
        content = files.export(Caller.command_line(), file_format)
        if output:
            output.write_bytes(content)
        elif file_format == "xlsx" and sys.stdout.isatty():
            raise CommandError("An XLSX file cannot be shown in a terminal. Add --output FILE.")
        else:
            sys.stdout.buffer.write(content)
