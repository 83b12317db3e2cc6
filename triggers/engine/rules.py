from collections.abc import Mapping, Sequence

from orchestrator.access.caller import Caller
from orchestrator.editing.rules import EditRules
from triggers.engine import health, status
from triggers.engine.models import Trigger


class TriggerRules(EditRules[Trigger]):
    run_time_fields = (
        "kind",
        "rule",
        "status",
        "overdue",
        "last_run",
        "next_run",
        "polling",
        "last_good_poll",
        "last_error",
    )

    def on_saved(self, subject: Trigger, caller: Caller) -> None:
        health.follow_edit(subject, caller.name)

    def before_delete(self, subject: Trigger, caller: Caller) -> None:
        health.close_history(subject)

    def run_time_state(self, subjects: Sequence[Trigger]) -> Sequence[Mapping[str, object]]:
        return status.run_time_state(subjects)
