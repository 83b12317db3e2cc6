from typing import Any

from django.contrib import admin
from django.core.exceptions import PermissionDenied, ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import URLPattern
from django.utils import timezone
from django.utils.text import capfirst

from orchestrator.access import audit
from orchestrator.access.caller import caller_of
from orchestrator.config.fields import DateTimeField
from orchestrator.console.actions import Action, ActionForm
from orchestrator.console.config_admin import ConfigAdmin
from orchestrator.console.forms import Chooser, ConfigForm
from orchestrator.console.widgets import TypedInput
from orchestrator.text.words import pluralize
from orchestrator.times.notation import in_zone
from triggers.calendars.admin import DAYS_TO_TICK
from triggers.calendars.opening import clock_of
from triggers.console.kind import HOURS, KindAdmin
from triggers.schedule import actions
from triggers.schedule.fields import RULE_FIELDS, Unit
from triggers.schedule.models import ScheduleTrigger
from triggers.schedule.preview import preview_of

FIRINGS_SHOWN = 10
_TIMES = ("every", "at", "interval", "on_day_off", "missed")
PATTERN = Chooser(
    "pattern",
    "Repeats",
    {
        "daily": ("Daily, or through the day", _TIMES),
        "weekly": ("Weekly", ("weekdays", *_TIMES)),
        "monthly": ("Monthly", ("day", "working_day", "week", "weekdays", *_TIMES)),
        "cron": ("By a cron expression", ("cron", "on_day_off", "missed")),
        "once": ("Once", ("once", "on_day_off", "missed")),
        "continuous": ("Continuously: a new job whenever one ends", ()),
    },
    lambda subject: subject.repeat or subject.form.replace("repeat", "daily"),
)


class ScheduleForm(ConfigForm):
    def clean(self) -> dict[str, Any]:
        values, subject = super().clean(), self.instance
        pattern = values.get(PATTERN.name, "")
        if pattern != PATTERN.current(subject):
            subject.continuous, subject.repeat = (pattern == "continuous", pattern if pattern in Unit.values else "")
        if pattern == Unit.DAILY and not values.get("interval"):
            subject.repeat = Unit.DAILY
        if pattern in {"cron", "once"} and not values.get(pattern) and pattern not in self.errors:
            self.add_error(pattern, "This field is required.")
        return values


class ScheduledAdmin(ConfigAdmin):
    """A form with a schedule in it, which shows its next firings while it is being typed."""

    form = ScheduleForm
    choosers = (PATTERN,)
    left_out = ("repeat", "continuous")
    checkboxes = {"weekdays": DAYS_TO_TICK}
    change_form_after_template: Any = "triggers/preview_box.html"

    def source_tab(self, names: tuple[str, ...]) -> tuple[str, ...]:
        return (PATTERN.name, *(name for name in names if name not in self.left_out))

    def more_urls(self) -> list[URLPattern]:
        return [*super().more_urls(), self.route("preview/", self.preview_view, "preview")]

    def preview_view(self, request: HttpRequest) -> HttpResponse:
        if not self.has_add_permission(request):
            raise PermissionDenied
        names = [name for name in (*RULE_FIELDS, *HOURS) if name not in self.left_out]
        form = self.get_form(request, fields=names)(request.POST)
        form._post_clean = lambda: None  # The rest of the form may still be empty.
        try:
            if not form.is_valid():
                raise ValidationError(form.errors)
            for name in names:
                setattr(form.instance, name, form.cleaned_data[name])
            form.instance.clean_fields({f.name for f in self.opts.fields} - {*names})
            context: dict[str, Any] = {"preview": preview_of(form.instance, timezone.now(), FIRINGS_SHOWN)}
        except ValidationError as error:
            name, messages = next(iter(error.message_dict.items()))
            context = {"error": f"{capfirst(form.fields[name].label) if name in form.fields else name}: {messages[0]}"}
        return render(request, "triggers/preview.html", context)


class NextRunForm(ActionForm):
    at = TypedInput(
        DateTimeField(), help_text="2027-01-05 09:00, in the trigger's zone. It replaces the next firing only."
    )


class BackfillForm(ActionForm):
    start = TypedInput(DateTimeField(), label="From", help_text="2027-01-01, in the trigger's zone.")
    end = TypedInput(DateTimeField(default_time=clock_of(-1)), label="To", help_text="A date alone includes that day.")


@admin.register(ScheduleTrigger)
class ScheduleTriggerAdmin(ScheduledAdmin, KindAdmin):  # type: ignore[misc]
    @Action(
        "Set next run", "update", "moved", when=lambda t: not t.continuous and not t.why_inactive(), form=NextRunForm
    )
    def set_next_run(self, request: HttpRequest, trigger: ScheduleTrigger, at: Any) -> None:
        actions.set_next_run(trigger, in_zone(at, trigger.zone))
        audit.record(caller_of(request), "set the next run of", trigger, {"next_run": (None, str(at))})

    @Action(
        "Backfill",
        "history",
        "backfilled",
        when=lambda trigger: not trigger.continuous,
        form=BackfillForm,
        explanation="Each firing of a past range gets a job, in order, unless it has had one.",
    )
    def backfill(self, request: HttpRequest, trigger: ScheduleTrigger, start: Any, end: Any) -> str:
        added = actions.backfill(trigger, in_zone(start, trigger.zone), in_zone(end, trigger.zone))
        audit.record(caller_of(request), "backfilled", trigger, {"range": (str(start), str(end))})
        return f"{pluralize(added, 'firing')} added."
