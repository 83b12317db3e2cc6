"""Says what else must happen when a mailbox is saved."""

from mailwatch.models import Mailbox, MailTrigger
from orchestrator.access.caller import Caller
from orchestrator.editing.rules import rules_for
from triggers.polling.editing import PolledRules


class MailboxRules(PolledRules[Mailbox]):
    def on_saved(self, subject: Mailbox, caller: Caller) -> None:
        # A new host or login changes the location of each trigger, so their cursors must be updated.
        # The lock waits for a trigger that is being enabled, which would otherwise be treated as paused.
        for trigger in subject.triggers.select_for_update(no_key=True):
            rules_for(MailTrigger).on_saved(trigger, caller)
        super().on_saved(subject, caller)
