from typing import Any

from django.conf import settings
from django.contrib import admin
from django.http import HttpRequest
from django.urls import reverse

from orchestrator.access.caller import caller_of
from orchestrator.access.models import Role
from orchestrator.console import display
from orchestrator.console.actions import Action
from orchestrator.console.scoped import Facts
from triggers.console.kind import KindAdmin
from triggers.webhook import actions
from triggers.webhook.models import WebhookTrigger


@admin.register(WebhookTrigger)
class WebhookTriggerAdmin(KindAdmin):
    def facts(self, request: HttpRequest, subject: Any) -> Facts:
        path = reverse("webhook", args=[subject.name])
        return [
            *super().facts(request, subject),
            ("POST to", settings.PUBLIC_URL + path if settings.PUBLIC_URL else request.build_absolute_uri(path)),
        ]

    def _show_secret(self, request: HttpRequest, trigger: WebhookTrigger) -> Any:
        return display.page(
            request,
            "console/token.html",
            f"Secret of {trigger}",
            secret=trigger.secret,
            back=trigger.get_absolute_url(),
        )

    def response_add(self, request: HttpRequest, obj: Any, post_url_continue: Any = None) -> Any:
        return (
            self._show_secret(request, obj) if obj.shown_once else super().response_add(request, obj, post_url_continue)
        )

    @Action(
        "New secret", "key", "changed", Role.EDITOR, explanation="The old secret stops working at once.", is_bulk=False
    )
    def new_secret(self, request: HttpRequest, trigger: WebhookTrigger) -> Any:
        actions.new_secret(trigger, caller_of(request))
        return self._show_secret(request, trigger)
