"""The command `import-days`, which adds dates to a calendar."""

from pathlib import Path

from django.core.management.base import CommandParser

from orchestrator.access.caller import Caller
from orchestrator.management.base import ProductCommand, get_by_name, read_at_most
from orchestrator.tables.options import TableOptions, add_table_arguments
from orchestrator.tables.reading import MAX_BYTES
from triggers.calendars.importing import import_days
from triggers.calendars.models import Calendar


class Command(ProductCommand):
    help = "Adds the dates of an ICS file or a spreadsheet to a calendar's days off."
    example = "orchestrator import-days Denmark closing-days.xlsx"

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("calendar")
        parser.add_argument("file", type=Path)
        parser.add_argument("--working-days", action="store_true", help="add them as working days")
        parser.add_argument("--dry-run", action="store_true", help="only say which dates the file has")
        add_table_arguments(parser)

    def handle(self, calendar: str, file: Path, working_days: bool, dry_run: bool, **options: object) -> None:
        content = read_at_most(file, MAX_BYTES)
        summary = import_days(
            get_by_name(Calendar, calendar),
            Caller.command_line(),
            file.name,
            content,
            field="working_days" if working_days else "days_off",
            options=TableOptions.from_values(options),
            dry_run=dry_run,
        )
        self.stdout.write(summary)
        if dry_run:
            self.stdout.write("Dry run: nothing was saved.")
