"""The source of webhook triggers. Their events are recorded in `triggers.webhook.views`."""

from orchestrator.text.json_value import JsonValue
from triggers.engine import sources
from triggers.engine.shapes import PushedSource
from triggers.webhook.models import WebhookTrigger


@sources.register
class WebhookSource(PushedSource[WebhookTrigger]):
    model = WebhookTrigger
    label = "Webhook"
    summary = "When another system sends a request."
    icon = "webhook"
    position = 50

    def describe(self, trigger: WebhookTrigger) -> str:
        return f"When its webhook is called{trigger.describe_conditions()}"

    def test_data(self, trigger: WebhookTrigger) -> dict[str, JsonValue]:
        return {"body": {}}
