from collections.abc import Iterator
from datetime import datetime

from django.db import transaction
from pydantic import JsonValue

from mailwatch import cursors, retrieval
from mailwatch.models import Cursor, Mailbox, MailTrigger, SeenMail
from robots.models import Job
from triggers.engine import sources
from triggers.engine.events import Event
from triggers.engine.models import AfterSuccess
from triggers.engine.shapes import PolledSource


@sources.register
class MailSource(PolledSource[MailTrigger]):
    model = MailTrigger
    label = "Mail"
    summary = "When a mail arrives, with its text and attachments."
    icon = "mail"
    position = 60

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

    def on_saved(self, trigger: MailTrigger, now: datetime) -> None:
        cursors.follow_edit(trigger)

    def backlog_size(self, trigger: MailTrigger) -> int:
        has_begun = trigger.include_existing or Cursor.objects.filter(pk=trigger.pk, place=trigger.place).exists()
        return retrieval.retrieve(trigger, only_new=True).matching if has_begun else 0

    @transaction.atomic
    def skip_backlog(self, trigger: MailTrigger) -> None:
        cursors.begin(trigger, takes_existing=False)

    def batches(self, trigger: MailTrigger, events: list[Event]) -> Iterator[list[Event]]:
        return iter([events] if events else []) if trigger.mail_jobs == "batch" else super().batches(trigger, events)

    def on_job_created(self, trigger: MailTrigger, job: Job, events: list[Event]) -> None:
        if trigger.mark_read and not job.is_test:
            trigger.mailbox.follow_up_soon()

    def on_success(self, trigger: MailTrigger) -> None:
        if trigger.to_queue_id or trigger.mailbox.triggers.exclude(after=AfterSuccess.LEAVE).exists():
            trigger.mailbox.follow_up_soon()

    def on_replay(self, original: Event, replay: Event) -> None:
        SeenMail.objects.filter(event=original).update(event=replay)

    def test_data(self, trigger: MailTrigger) -> dict[str, JsonValue]:
        return {"subject": "Test", "sender": "test@example.com", "to": [], "date": None, "body": "", "automatic": False}
