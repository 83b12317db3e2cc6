from django.apps import AppConfig


class MailwatchConfig(AppConfig):
    name = "mailwatch"

    def ready(self) -> None:
        from mailwatch.models import Mailbox
        from mailwatch.source import MailSource
        from orchestrator.config import registry
        from triggers import sources

        registry.register("mailboxes", Mailbox)
        sources.register(MailSource())
