"""The API route that replaces a webhook's secret."""

from django.core.exceptions import ValidationError
from django.http import HttpRequest
from ninja import Router

from orchestrator.access.caller import caller_of
from orchestrator.access.models import Role
from orchestrator.api.requests import Json
from triggers.routes.triggers import fetch_trigger
from triggers.webhook import actions
from triggers.webhook.models import WebhookTrigger

router = Router(tags=["triggers"])


@router.post("/triggers/{name}/secret")
def new_secret(request: HttpRequest, name: str) -> Json:
    """Gives a webhook a new secret. The secret is shown only in this response."""
    trigger = fetch_trigger(request, name, Role.EDITOR)
    if not isinstance(trigger, WebhookTrigger):
        raise ValidationError("Only a webhook has a secret.", code="conflict")
    actions.new_secret(trigger, caller_of(request))
    return {"secret": trigger.secret}
