"""The pages of webhook triggers."""

from django.conf import settings
from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.urls import reverse

from orchestrator.access.caller import caller_of
from orchestrator.access.models import Role
from orchestrator.console import display
from orchestrator.console.actions import Action
from orchestrator.console.scoped import Facts, Panel
from triggers.console.kind import KindAdmin
from triggers.webhook import actions, example
from triggers.webhook.models import WebhookTrigger


@admin.register(WebhookTrigger)
class WebhookTriggerAdmin(KindAdmin[WebhookTrigger]):
    def facts(self, request: HttpRequest, subject: WebhookTrigger) -> Facts:
        return [*super().facts(request, subject), ("POST to", _webhook_url(request, subject))]

    def panels(self, request: HttpRequest, subject: WebhookTrigger) -> list[Panel]:
        command = example.curl_command(subject.scheme, _webhook_url(request, subject))
        calls = subject.unrecorded_calls.order_by("-at", "-pk")
        return [
            *super().panels(request, subject),
            Panel("Refused and repeated calls", "triggers/webhook_calls.html", {"calls": calls}),
            Panel("How to call it", "triggers/webhook_example.html", {"command": command, "trigger": subject}),
        ]

    def response_add(
        self, request: HttpRequest, obj: WebhookTrigger, post_url_continue: str | None = None
    ) -> HttpResponse:
        """If the server generated the secret, this is the only time that the user can see it."""
        if obj.generated_secrets:
            return _secret_page(request, obj)
        return super().response_add(request, obj, post_url_continue)

    @Action(
        "New secret",
        "key",
        "changed",
        Role.EDITOR,
        explanation="The old secret stops working at once.",
        is_bulk=False,
    )
    def new_secret(self, request: HttpRequest, trigger: WebhookTrigger) -> HttpResponse:
        actions.new_secret(trigger, caller_of(request))
        return _secret_page(request, trigger)


def _webhook_url(request: HttpRequest, trigger: WebhookTrigger) -> str:
    path = reverse("webhook", args=[trigger.name])
    if settings.PUBLIC_URL:
        return f"{settings.PUBLIC_URL}{path}"
    return request.build_absolute_uri(path)


def _secret_page(request: HttpRequest, trigger: WebhookTrigger) -> HttpResponse:
    title = f"Secret of {trigger}"
    back_url = trigger.get_absolute_url()
    return display.page(request, "console/token.html", title, secret=trigger.secret, back=back_url)
