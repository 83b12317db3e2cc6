"""Registers mailboxes and mail triggers when Django starts."""

from importlib import import_module

from django.apps import AppConfig


class MailwatchConfig(AppConfig):
    name = "mailwatch"

    def ready(self) -> None:
        # Models cannot be imported until Django has loaded the apps.
        from mailwatch.editing import MailboxRules
        from mailwatch.models import Mailbox
        from orchestrator.editing import registry

        registry.register("mailboxes", Mailbox, MailboxRules())
        import_module("mailwatch.source")  # Importing it registers the kind of trigger.
