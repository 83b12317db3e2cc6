"""The command `import-days`, which adds dates to a calendar."""

from pathlib import Path

from django.core.management.base import CommandParser
from django.db import transaction

from orchestrator.access.caller import Caller
from orchestrator.management.base import ProductCommand, get_by_name, read_at_most
from orchestrator.tables.reading import MAX_BYTES
from triggers.calendars.importing import import_days
from triggers.calendars.models import Calendar


class Command(ProductCommand):
    help = "Adds the dates of an ICS, CSV or XLSX file to a calendar's days off."
    example = "orchestrator import-days Denmark closing-days.xlsx"

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("calendar")
        parser.add_argument("file", type=Path)
        parser.add_argument("--working-days", action="store_true", help="add them as working days")
        parser.add_argument("--dry-run", action="store_true", help="only say which dates the file has")
        parser.add_argument("--encoding", default="", help="the code page of a file that is not Unicode")

    @transaction.atomic
    def handle(self, calendar: str, file: Path, working_days: bool, dry_run: bool, encoding: str, **_: object) -> None:
        content = read_at_most(file, MAX_BYTES)
        summary = import_days(
            get_by_name(Calendar, calendar),
            Caller.command_line(),
            file.name,
            content,
            field="working_days" if working_days else "days_off",
            encoding=encoding,
        )
        self.stdout.write(summary)
        if dry_run:
            self.stdout.write("Dry run: nothing was saved.")
        transaction.set_rollback(dry_run)
