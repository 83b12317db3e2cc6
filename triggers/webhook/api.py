"""The route that only a webhook has."""

from django.core.exceptions import ValidationError
from django.http import HttpRequest
from ninja import Router

from orchestrator.access.caller import caller_of
from orchestrator.access.models import Role
from orchestrator.api.requests import Json
from triggers.routes.triggers import fetch_trigger
from triggers.webhook import actions as webhook_actions
from triggers.webhook.models import WebhookTrigger

router = Router(tags=["triggers"])


@router.post("/triggers/{name}/secret")
def new_secret(request: HttpRequest, name: str) -> Json:
    """Gives a webhook a new secret, and shows it this once."""
    if not isinstance(trigger := fetch_trigger(request, name, Role.EDITOR), WebhookTrigger):
        raise ValidationError("Only a webhook has a secret.", code="conflict")
    webhook_actions.new_secret(trigger, caller_of(request))
    return {"secret": trigger.secret}
