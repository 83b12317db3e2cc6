"""A trigger's own page. Each kind adds the tab of its source."""

from collections import Counter
from typing import Any

from django.core.exceptions import ValidationError
from django.http import HttpRequest
from django.shortcuts import redirect
from django.utils.html import format_html

from orchestrator.access.caller import caller_of
from orchestrator.console import display
from orchestrator.console.forms import Chooser
from orchestrator.console.scoped import Facts, Panel
from orchestrator.times.notation import in_zone, parse_datetime
from robots.models import Robot
from triggers.console.actions import TriggerActions
from triggers.console.events import history_panel
from triggers.console.triggers import other_zone, with_display
from triggers.engine import sources
from triggers.engine.explain import explain
from triggers.engine.models import Trigger

HOURS = ("timezone", "calendar", "only_between", "starts_at", "ends_at")
LIMITS = ("max_runs", "stop_after", "stop_at", "interrupt_after", "interrupt_at", "expire_after")


FOR_JOBS = ("process", "arguments", "default_item", "robots", "group", "runtime", "when_busy", "no_parallel")
TARGET = Chooser(
    "target",
    "For each event",
    {"process": ("Start a job", FOR_JOBS), "to_queue": ("Add an item to a queue", ("to_queue",))},
    lambda trigger: "to_queue" if trigger.to_queue_id else "process",
)


def afterwards(model: Any) -> Chooser:
    """Asks where to move a file or a mail only if it is to be moved."""
    field = model._meta.get_field("after")
    shown: dict[str, tuple[str, ...]] = {"move": ("move_to",)}
    options = {value: (str(label), shown.get(value, ())) for value, label in field.choices}
    return Chooser("after", "Afterwards", options, lambda trigger: trigger.after, help_text=field.help_text)


class KindAdmin(TriggerActions):
    model: type[Trigger]
    listed_under = Trigger

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        kind, names = next(iter(self.model.sections.items()))
        target = ("target", "process", "to_queue") if self.model.carries_data else ("process",)
        self.choosers += (TARGET,) if self.model.carries_data else ()
        self.left_out += () if self.model.carries_data else ("to_queue",)
        self.tabs = {
            "Main": ("name", *target, "arguments", "priority", "enabled", "description", "tags"),
            "Robots": ("robots", "group", "runtime", "max_concurrent", "when_busy", "no_parallel"),
            sources.by_kind()[kind].label: self.source_tab(names),
            "Hours and limits": (*HOURS, *LIMITS),
            "Alerts": ("notify", "expect_every", "expect_by", "disable_after_failures"),
        }

    @property
    def noun(self) -> str:
        return f"{sources.by_kind()[next(iter(self.model.sections))].label.lower()} trigger"

    def source_tab(self, names: tuple[str, ...]) -> tuple[str, ...]:
        return names

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> Any:
        return redirect(display.list_url(Trigger))

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        field = super().formfield_for_dbfield(db_field, request, **kwargs)
        if db_field.name in {"process", "to_queue"}:
            field.empty_label = "(choose)"
        if db_field.name == "runtime":
            offered = caller_of(request).restrict(Robot.objects.all()).values_list("runtimes", flat=True)
            counts = sorted(Counter(name for names in offered for name in names).items())
            summary = ", ".join(f"{name} ({count})" for name, count in counts) or "none yet"
            field.help_text = format_html("{} Robots that offer each: {}.", field.help_text, summary)
        return field

    def facts(self, request: HttpRequest, subject: Any) -> Facts:
        shown = with_display([subject])[0].shown
        return [
            ("Status", subject.badges),
            (subject.kind_label, subject.rule_shown),
            ("Process", subject.process and display.link(subject.process)),
            ("Last good poll", shown["last_good_poll"] and display.local_time(shown["last_good_poll"])),
            ("To queue", subject.to_queue and display.link(subject.to_queue)),
            ("Last run", display.local_time(shown["last_run"])),
            ("Next run", shown["next_run"] and display.local_time(shown["next_run"])),
            ("Last results", subject.strip),
        ]

    def notices(self, request: HttpRequest, subject: Any) -> list[tuple[str, str]]:
        return [("bad", error)] if (error := subject.shown["last_error"]) else []

    def panels(self, request: HttpRequest, subject: Any) -> list[Panel]:
        typed, then = request.GET.get("at", ""), []
        try:
            then = explain(subject, in_zone(parse_datetime(typed), subject.zone)) if typed else []
        except ValidationError as error:
            then = error.messages
        asked = {"at": typed, "zone": subject.timezone, "sentences": then, "is_static": True}
        return [
            Panel(
                "Right now", "triggers/explain.html", {"sentences": explain(subject), "other_zone": other_zone(subject)}
            ),
            Panel("Why did it not run?", "triggers/explain_at.html", asked),
            history_panel(subject),
        ]
