"""The command `doctor`, which prints the findings of `operations.doctor`."""

from operations.doctor import run_checks
from orchestrator.management.base import ProductCommand


class Command(ProductCommand):
    help = "Checks the disk, database, broker, services, clocks, robots and connections, and says what to do."
    example = "orchestrator doctor"
    needs_database = False

    def handle(self, **_: object) -> None:
        has_problem = False
        for text, advice in run_checks():
            if advice:
                has_problem = True
                self.stdout.write(f"PROBLEM  {text}\n         {advice}")
            else:
                self.stdout.write(f"ok       {text}")
        if has_problem:
            raise SystemExit(1)
