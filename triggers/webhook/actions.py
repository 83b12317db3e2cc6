"""The actions on a webhook trigger that the console and the API share."""

from django.db import transaction

from orchestrator.access.caller import Caller
from orchestrator.editing import saving
from triggers.webhook.models import WebhookTrigger


@transaction.atomic
def new_secret(trigger: WebhookTrigger, caller: Caller) -> None:
    """Replaces the secret. The old one stops working at once."""
    trigger.lock()
    edit = saving.Edit(trigger, caller)
    trigger.generate_secret()
    edit.save()
