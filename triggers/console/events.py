"""The history: each event with its outcome, its reason and its attempts."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.shortcuts import redirect
from django.urls import URLPattern
from django.utils.html import format_html

from orchestrator.access.caller import caller_of
from orchestrator.config import documents
from orchestrator.console import display
from orchestrator.console.actions import Action
from orchestrator.console.navigation import Menu
from orchestrator.console.scoped import Facts, Panel, ScopedAdmin, ScopedFilter
from robots.admin.jobs import HEAVY
from robots.fleet import explain_pending
from triggers.engine import actions
from triggers.engine.events import Event, Outcome
from triggers.engine.models import Trigger

LATEST = 15


def for_table(events: QuerySet[Event]) -> QuerySet[Event]:
    return events.select_related("job").defer("data", *(f"job__{name}" for name in HEAVY)).order_by("-at", "-pk")


def event_panel(
    title: str, events: QuerySet[Event], more_url: str = "", *, with_trigger: bool = False, limit: int = LATEST
) -> Panel:
    latest = list(for_table(events)[:limit])
    explain_pending(event.job for event in latest if event.job)
    return Panel(title, "triggers/events.html", {"events": latest, "with_trigger": with_trigger}, more_url)


def history_panel(trigger: Trigger) -> Panel:
    return event_panel("History", trigger.events.all(), display.list_url(Event, trigger=trigger.pk))


@admin.register(Event)
class EventAdmin(ScopedAdmin):
    menu = Menu("Watch", 3, "list_alt")
    is_live = True
    list_display = ["when", "trigger_name", "what", "result", "why", "its_job"]
    list_filter = ["outcome", "is_misfire", ("folder", ScopedFilter)]
    search_fields = ["trigger_name", "title", "key"]
    ordering = ["-at", "-pk"]
    empty_hint = "Each time a trigger fires, or would have, an event says what came of it."

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return for_table(super().get_queryset(request))

    def when(self, event: Event) -> str:
        return display.local_time(event.at)

    def what(self, event: Event) -> str:
        return event.title or event.kind

    @admin.display(description="Outcome")
    def result(self, event: Event) -> str:
        return display.badge(event.outcome)

    @admin.display(description="Reason")
    def why(self, event: Event) -> str:
        return event.explanation[:300]

    @admin.display(description="Job")
    def its_job(self, event: Event) -> str:
        return (
            format_html("{} {}", display.link(event.job, event.job_id), display.badge(event.job.status))
            if event.job
            else "-"
        )

    def notices(self, request: HttpRequest, subject: Any) -> list[tuple[str, str]]:
        return [(display.tone(subject.outcome), subject.explanation)]

    def facts(self, request: HttpRequest, subject: Any) -> Facts:
        trigger = caller_of(request).restrict(Trigger.objects.filter(pk=subject.trigger_id)).first()
        is_retried = subject.outcome == Outcome.FAILED and subject.due_at
        return [
            ("Outcome", self.result(subject)),
            ("Trigger", display.link(trigger) if trigger else subject.trigger_name),
            ("At", self.when(subject)),
            ("What", self.what(subject)),
            ("Key", subject.key),
            ("Item", subject.item and display.link(subject.item)),
            ("Next attempt", display.local_time(subject.due_at) if is_retried else None),
            *(
                ("File", display.link(self.url("file", subject.pk, file.pk), file))
                for file in subject.files.order_by("pk")
            ),
        ]

    def panels(self, request: HttpRequest, subject: Any) -> list[Panel]:
        explain_pending(attempts := subject.attempts(caller_of(request)))
        data = (
            [Panel("Data", "console/text.html", {"text": documents.dump(subject.data), "is_static": True})]
            if subject.data
            else []
        )
        return [Panel("Attempts", "robots/jobs.html", {"jobs": attempts}), *data]

    def more_urls(self) -> list[URLPattern]:
        return [self.file_route(lambda event: event.files)]

    @Action(
        "Replay",
        "replay",
        "replayed",
        when=lambda event: event.trigger_id and not event.due_at,
        explanation="It runs again with its stored data, as a new event. Work that was done may be done twice.",
    )
    def replay(self, request: HttpRequest, event: Event) -> Any:
        return redirect(actions.replay(event, caller_of(request)))
