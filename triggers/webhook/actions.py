from django.db import transaction

from orchestrator.access.caller import Caller
from orchestrator.editing import saving
from triggers.webhook.models import WebhookTrigger


@transaction.atomic
def new_secret(trigger: WebhookTrigger, caller: Caller) -> None:
    trigger.lock()
    edit = saving.Edit(trigger, caller)
    trigger.make_secret()
    edit.save()
