"""The pages of mailboxes and connections."""

from typing import Any

from django.contrib import admin
from django.http import HttpRequest
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.html import format_html_join

from orchestrator.access.models import Role
from orchestrator.console import display
from orchestrator.console.actions import Action
from orchestrator.console.config_admin import ConfigAdmin
from orchestrator.console.scoped import Facts
from triggers.engine.state import with_state
from triggers.polling.models import PollState, polls_of


class PolledAdmin(ConfigAdmin):
    is_live = True
    list_select_related = ["folder"]

    def prepare_rows(self, request: HttpRequest, rows: list[Any]) -> None:
        for row, poll in zip(rows, polls_of(rows), strict=True):
            row.poll = poll or PollState()

    def status(self, row: Any) -> str:
        return display.badge(row.poll.status, row.poll.last_error)

    @admin.display(description="Last good poll")
    def last_good_poll(self, row: Any) -> str:
        return display.local_time(row.poll.last_good_at)

    def facts(self, request: HttpRequest, subject: Any) -> Facts:
        self.prepare_rows(request, [subject])
        triggers = with_state(subject.triggers.all()).order_by("name")
        is_polled = any(trigger.is_listening for trigger in triggers)
        return [
            ("Status", self.status(subject)),
            ("Last good poll", self.last_good_poll(subject)),
            (
                "Next poll",
                display.local_time(subject.poll.due_at) if is_polled else "None, since no trigger is active.",
            ),
            ("Triggers", format_html_join(", ", "{}", ((display.link(each),) for each in triggers)) or "None yet."),
        ]

    def notices(self, request: HttpRequest, subject: Any) -> list[tuple[str, str]]:
        return [("bad", subject.poll.last_error)] if subject.poll.last_error else []

    @Action("Add trigger", "add", "chosen", Role.EDITOR, is_bulk=False)
    def add_trigger(self, request: HttpRequest, subject: Any) -> Any:
        link: Any = self.opts.get_field("triggers").remote_field
        url = reverse(f"admin:{link.model._meta.app_label}_{link.model._meta.model_name}_add")
        return redirect(f"{url}?{link.name}={subject.pk}&folder={subject.folder_id}")
