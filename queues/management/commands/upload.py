"""The command `upload`, which adds queue items from a spreadsheet."""

from pathlib import Path

from django.core.management.base import CommandParser

from orchestrator.access.caller import Caller
from orchestrator.access.models import DEFAULT_FOLDER_NAME
from orchestrator.config import documents
from orchestrator.management.base import ProductCommand, get_by_name, read_at_most
from orchestrator.tables.options import TableOptions, add_table_arguments
from orchestrator.tables.reading import MAX_BYTES
from orchestrator.text.progress import show_progress
from queues import adding, tables
from queues.models import Item, Queue


class Command(ProductCommand):
    help = "Adds each row of a spreadsheet to a queue as an item, all or nothing."
    example = "orchestrator upload invoices march.xlsx"

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("queue")
        parser.add_argument("file", type=Path)
        parser.add_argument("--folder", default=DEFAULT_FOLDER_NAME, help="the queue's access folder")
        parser.add_argument("--dry-run", action="store_true", help="only show the items")
        parser.add_argument(
            "--reference-column", default="", metavar="HEADING", help="the column that has each item's reference"
        )
        add_table_arguments(parser)

    def handle(
        self, queue: str, file: Path, folder: str, dry_run: bool, reference_column: str, **options: object
    ) -> None:
        target_queue = get_by_name(Queue, queue, folder__name=folder)
        caller = Caller.command_line()
        content = read_at_most(file, MAX_BYTES)
        table_options = TableOptions.from_values(options)
        with show_progress() as progress:
            upload = tables.read_upload(target_queue, content, table_options, reference_column, progress)
            duplicates = upload.find_duplicates() if dry_run else upload.save(caller, progress=progress)
        if dry_run:
            new_items = (item for position, item in enumerate(upload.items()) if position not in duplicates)
            for item in new_items:
                self.stdout.write(documents.dump([_serialize(item)]))
        self.stdout.write(upload.summarize(duplicates))
        if len(duplicates) > adding.MAX_LISTED_DUPLICATES:
            self.stdout.write("\n".join(["All duplicates:", *upload.list_duplicates(duplicates)]))
        if dry_run:
            self.stdout.write("Dry run: nothing was saved.")


def _serialize(item: Item) -> dict[str, object]:
    return {
        "reference": item.reference,
        "tags": item.tags,
        "priority": item.priority,
        "not_before": item.not_before,
        "deadline": item.deadline,
        "data": item.data,
    }
