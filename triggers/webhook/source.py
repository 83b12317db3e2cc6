from typing import Any

from triggers.engine.sources import Source
from triggers.webhook.models import WebhookTrigger


class WebhookSource(Source[WebhookTrigger]):
    kind = "webhook"
    model = WebhookTrigger
    label = "Webhook"
    summary = "When another system sends a request."
    icon = "webhook"

    def describe(self, trigger: WebhookTrigger) -> str:
        return f"When its webhook is called{trigger.where_in_words()}"

    def test_event(self, trigger: WebhookTrigger) -> dict[str, Any]:
        return {"body": {}}
