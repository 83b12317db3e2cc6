from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser
from django.db import transaction

from orchestrator.access import audit
from orchestrator.access.caller import Caller
from orchestrator.access.models import DEFAULT_FOLDER_NAME
from orchestrator.config import documents
from orchestrator.management.base import ProductCommand, find, read_at_most
from orchestrator.tables.reading import MAX_BYTES
from queues import adding, tables
from queues.models import Queue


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
    def handle(self, queue: str, file: Path, folder: str, dry_run: bool, encoding: str, **_: Any) -> None:
        target, caller = find(Queue, queue, folder__name=folder), Caller.command_line()
        added = tables.upload(target, read_at_most(file, MAX_BYTES), caller.name, encoding)
        audit.record(caller, "added items to", target, {"items": (None, len(added.items))})
        if dry_run:
            fields = (*adding.FIELDS, "data")
            self.stdout.write(documents.dump([{name: getattr(item, name) for name in fields} for item in added.items]))
        self.stdout.write(f"{added}\nDry run: nothing was saved." if dry_run else str(added))
        transaction.set_rollback(dry_run)
