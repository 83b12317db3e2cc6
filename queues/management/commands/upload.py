"""The command `upload`, which adds queue items from a spreadsheet."""

from pathlib import Path

from django.core.management.base import CommandParser
from django.db import transaction

from orchestrator.access import audit
from orchestrator.access.caller import Caller
from orchestrator.access.models import DEFAULT_FOLDER_NAME
from orchestrator.config import documents
from orchestrator.management.base import ProductCommand, get_by_name, read_at_most
from orchestrator.tables.reading import MAX_BYTES
from orchestrator.text.progress import show_progress
from queues import tables
from queues.models import Item, Queue


class Command(ProductCommand):
    help = "Adds each row of a CSV or XLSX file to a queue as an item, all or nothing."
    example = "orchestrator upload invoices march.xlsx"

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("queue")
        parser.add_argument("file", type=Path)
        parser.add_argument("--folder", default=DEFAULT_FOLDER_NAME, help="the queue's access folder")
        parser.add_argument("--dry-run", action="store_true", help="only show the items")
        parser.add_argument("--encoding", default="", help="the code page of a file that is not Unicode")

    @transaction.atomic
    def handle(self, queue: str, file: Path, folder: str, dry_run: bool, encoding: str, **_: object) -> None:
        target_queue = get_by_name(Queue, queue, folder__name=folder)
        caller = Caller.command_line()
        with show_progress() as progress:
            added = tables.upload(target_queue, read_at_most(file, MAX_BYTES), caller.name, encoding, progress)
        audit.record(caller, "added items to", target_queue, {"items": (None, len(added.items))})
        if dry_run:
            self.stdout.write(documents.dump([_serialize(item) for item in added.items]))
            self.stdout.write(f"{added}\nDry run: nothing was saved.")
        else:
            self.stdout.write(str(added))
        transaction.set_rollback(dry_run)


def _serialize(item: Item) -> dict[str, object]:
    return {
        "reference": item.reference,
        "tags": item.tags,
        "priority": item.priority,
        "not_before": item.not_before,
        "deadline": item.deadline,
        "data": item.data,
    }
