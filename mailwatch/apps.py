from django.apps import AppConfig


class MailwatchConfig(AppConfig):
    name = "mailwatch"

    def ready(self) -> None:
        from mailwatch.models import Mailbox
        from mailwatch.rules import MailboxRules
        from mailwatch.source import MailSource
        from orchestrator.editing import registry
        from triggers.engine import sources

        registry.register("mailboxes", Mailbox, MailboxRules())
        sources.register(MailSource())
