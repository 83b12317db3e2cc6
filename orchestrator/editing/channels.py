"""The rules for saving an alert channel."""

from django.core.exceptions import ValidationError

from orchestrator.access.caller import Caller
from orchestrator.editing.rules import EditRules
from orchestrator.incidents import destinations
from orchestrator.incidents.models import Channel


class ChannelRules(EditRules[Channel]):
    def check_caller(self, subject: Channel, caller: Caller) -> None:
        super().check_caller(subject, caller)
        if caller.is_administrator or not subject.has_new_url:
            return
        if not destinations.is_mail(subject.url) and not destinations.is_hosted_service(subject.url):
            message = (
                "Only an administrator may set this URL. You can use a webhook's address as Teams or Slack gives it, "
                "or mail addresses, as in mailto:ops@example.com."
            )
            raise ValidationError({"url": message})
