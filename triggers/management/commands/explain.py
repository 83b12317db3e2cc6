from typing import Any

from django.core.management.base import CommandParser

from orchestrator.management.base import ProductCommand, find
from orchestrator.times.notation import in_zone, parse_datetime
from triggers.engine.explain import explain
from triggers.engine.models import Trigger


class Command(ProductCommand):
    help = "Says why a trigger is not running, or why it did not run at some time."
    example = 'orchestrator explain month-end --at "2027-01-05 09:00"'

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("trigger")
        parser.add_argument("--at", metavar="TIME", help="without an offset, in the trigger's zone")

    def handle(self, trigger: str, at: str | None, **_: Any) -> None:
        found = find(Trigger, trigger).specific()
        self.stdout.write("\n".join(explain(found, in_zone(parse_datetime(at), found.zone) if at else None)))
