from collections.abc import Iterator
from typing import Any

from django.db import transaction

from mailwatch import cursors, retrieval
from mailwatch.models import Cursor, Mailbox, MailTrigger, SeenMail
from robots.models import Job
from triggers.engine.events import Event
from triggers.engine.models import AfterSuccess
from triggers.engine.sources import Source


class MailSource(Source[MailTrigger]):
    kind = "mail"
    model = MailTrigger
    label = "Mail"
    summary = "When a mail arrives, with its text and attachments."
    icon = "mail"

    def describe(self, trigger: MailTrigger) -> str:
        filters = {
            "from": trigger.sender,
            "about": trigger.subject,
            "that says": trigger.body,
            "with": trigger.attachments,
        }
        words = "".join(f" {label} {' or '.join(values)}" for label, values in filters.items() if values)
        return f"On mail{words} in {'/'.join(filter(None, [trigger.mailbox.name, trigger.mail_folder]))}"

    def polled(self, trigger: MailTrigger) -> Mailbox:
        return trigger.mailbox

    def after_edit(self, trigger: MailTrigger) -> None:
        cursors.follow_edit(trigger)

    def backlog(self, trigger: MailTrigger) -> int:
        has_begun = trigger.include_existing or Cursor.objects.filter(pk=trigger.pk, place=trigger.place).exists()
        return retrieval.retrieve(trigger, only_new=True).matching if has_begun else 0

    @transaction.atomic
    def skip_backlog(self, trigger: MailTrigger) -> None:
        cursors.begin(trigger, takes_existing=False)

    def batches(self, trigger: MailTrigger, events: list[Event]) -> Iterator[list[Event]]:
        return iter([events] if events else []) if trigger.mail_jobs == "batch" else super().batches(trigger, events)

    def after_start(self, trigger: MailTrigger, job: Job, events: list[Event]) -> None:
        if trigger.mark_read and not job.is_test:
            trigger.mailbox.follow_up_soon()

    def after_success(self, trigger: MailTrigger) -> None:
        if trigger.to_queue_id or trigger.mailbox.triggers.exclude(after=AfterSuccess.LEAVE).exists():
            trigger.mailbox.follow_up_soon()

    def after_replay(self, old: Event, new: Event) -> None:
        SeenMail.objects.filter(event=old).update(event=new)

    def test_event(self, trigger: MailTrigger) -> dict[str, Any]:
        return {"subject": "Test", "sender": "test@example.com", "to": [], "date": None, "body": "", "automatic": False}
