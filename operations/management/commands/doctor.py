from typing import Any

from operations.doctor import examine
from orchestrator.management.base import ProductCommand


class Command(ProductCommand):
    help = "Checks the database, broker, scheduler, clocks, robots and connections, and says what to do."
    example = "orchestrator doctor"
    needs_database = False

    def handle(self, **_: Any) -> None:
        is_well = True
        for text, advice in examine():
            self.stdout.write(f"PROBLEM  {text}\n         {advice}" if advice else f"ok       {text}")
            is_well &= not advice
        if not is_well:
            raise SystemExit(1)
