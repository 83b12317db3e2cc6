"""The actions on triggers, the same in the table and on a trigger's own page."""

from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest
from django.shortcuts import redirect

from orchestrator.access.caller import caller_of
from orchestrator.console.configured import ConfiguredAdmin
from orchestrator.console.operations import Operation
from triggers.core import actions
from triggers.models import Trigger


class TriggerOperations(ConfiguredAdmin):
    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return super().get_queryset(request).select_related("state")

    @Operation("Test", "play_arrow", "tested", when=lambda trigger: trigger.process_id)
    def test(self, request: HttpRequest, trigger: Trigger) -> Any:
        return redirect(actions.test(trigger, caller_of(request)))

    @Operation("Enable", "toggle_on", "enabled", when=lambda trigger: not trigger.enabled or trigger.state.failure)
    def enable(self, request: HttpRequest, trigger: Trigger) -> None:
        actions.set_enabled(trigger, caller_of(request), enabled=True)

    @Operation("Disable", "pause", "disabled", when=lambda trigger: trigger.enabled)
    def disable(self, request: HttpRequest, trigger: Trigger) -> None:
        actions.set_enabled(trigger, caller_of(request), enabled=False)

    @Operation(
        "Reset",
        "restart_alt",
        "reset",
        explanation="This clears the last run and the count of runs. A one-time schedule that is past runs again now.",
    )
    def reset(self, request: HttpRequest, trigger: Trigger) -> None:
        actions.reset(trigger, caller_of(request))
