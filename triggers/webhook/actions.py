from django.db import transaction

from orchestrator.access.caller import Caller
from orchestrator.config import changes
from triggers.webhook.models import WebhookTrigger


@transaction.atomic
def new_secret(trigger: WebhookTrigger, caller: Caller) -> None:
    trigger.lock()
    before = changes.Snapshot(trigger)
    trigger.make_secret()
    changes.save(trigger, before, caller)
