"""The actions on triggers, the same in the table and on a trigger's own page."""

from typing import Any

from django import forms
from django.db.models import QuerySet
from django.http import HttpRequest
from django.shortcuts import redirect

from orchestrator.access.caller import caller_of
from orchestrator.access.models import Role
from orchestrator.config.fields import DateTimeField, NameField
from orchestrator.console.actions import Action, ActionForm
from orchestrator.console.config_admin import ConfigAdmin
from orchestrator.console.widgets import TypedInput
from orchestrator.outbound.errors import PollError
from orchestrator.text.words import pluralize
from orchestrator.times.notation import in_zone
from triggers.engine import actions, pauses
from triggers.engine.models import Trigger


class PauseForm(ActionForm):
    reason = forms.CharField(max_length=300, required=False, help_text="For whoever wonders why it does not run.")
    until = TypedInput(
        DateTimeField(),
        required=False,
        help_text="2027-01-05 09:00, in the trigger's zone. Empty is until it is enabled.",
    )


class EnableForm(ActionForm):
    """It has a question only if something has come meanwhile."""

    def prepare(self) -> None:
        amount = ""
        if "backlog" not in self.data:
            try:
                count = sum(map(pauses.backlog_size, self.subjects))
                amount = f"{pluralize(count, 'event')} came meanwhile" if count else ""
            except PollError as error:
                amount = f"What came meanwhile cannot be counted. {error}"
        if amount or "backlog" in self.data:
            choices = [("run", "Run them now"), ("skip", "Skip them for good")]
            self.fields["backlog"] = forms.ChoiceField(label=amount or "What came meanwhile", choices=choices)


def _name_of_copy(trigger: Trigger) -> str:
    return f"{trigger.name} (copy)"


class CopyForm(ActionForm):
    name = TypedInput(NameField(), help_text="The copy is disabled until you enable it.")

    def prepare(self) -> None:
        self.fields["name"].initial = _name_of_copy(self.subjects[0])
        if len(self.subjects) > 1:
            del self.fields["name"]


class TriggerActions(ConfigAdmin):
    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return super().get_queryset(request).select_related("health")

    @Action("Test", "play_arrow", "tested", when=lambda trigger: trigger.process_id, is_main=True)
    def test(self, request: HttpRequest, trigger: Trigger) -> Any:
        return redirect(actions.start_test(trigger, caller_of(request)))

    @Action(
        "Enable",
        "toggle_on",
        "enabled",
        when=lambda t: not t.enabled or t.health.failure,
        form=EnableForm,
        is_atomic=False,
    )
    def enable(self, request: HttpRequest, trigger: Trigger, backlog: str = "run") -> None:
        pauses.enable(trigger, caller_of(request), skip_backlog=backlog == "skip")

    @Action("Disable", "pause", "disabled", when=lambda trigger: trigger.enabled, form=PauseForm)
    def disable(self, request: HttpRequest, trigger: Trigger, reason: str, until: Any) -> None:
        pauses.disable(trigger, caller_of(request), reason, until and in_zone(until, trigger.zone))

    @Action(
        "Reset",
        "restart_alt",
        "reset",
        explanation="This clears the last run and the count of runs. A one-time schedule that is past runs again now.",
    )
    def reset(self, request: HttpRequest, trigger: Trigger) -> None:
        actions.reset(trigger, caller_of(request))

    @Action("Copy", "content_copy", "copied", Role.EDITOR, form=CopyForm)
    def copy(self, request: HttpRequest, trigger: Trigger, name: str = "") -> Any:
        return redirect(actions.copy(trigger, caller_of(request), name or _name_of_copy(trigger)))
