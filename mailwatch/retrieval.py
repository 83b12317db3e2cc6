"""Test mail retrieval: looks as a poll would, and changes nothing."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from mailwatch import message
from mailwatch.matching import matches
from mailwatch.models import Cursor, Mailbox, MailTrigger
from mailwatch.reading import BATCH_SIZE
from mailwatch.session import MAX_MAIL, Session, session_for
from orchestrator.text.words import pluralize

NEWEST = 500
SHOWN = 5


@dataclass
class Retrieval:
    total: int
    looked_at: int
    matching: int = 0
    first: list[dict[str, Any]] = field(default_factory=list)

    def __str__(self) -> str:
        among = f"the newest {self.looked_at} of " if self.looked_at < self.total else ""
        return (
            f"Of {among}{pluralize(self.total, 'mail')}, {self.matching:,} match{'es' if self.matching == 1 else ''}."
        )


def _matching(trigger: MailTrigger, session: Session, uids: list[str]) -> Iterator[message.Mail]:
    for start in range(0, len(uids), BATCH_SIZE):
        for listed in list(session.listed(uids[start : start + BATCH_SIZE])):
            if listed.size <= MAX_MAIL and not (listed.is_read and trigger.unread_only):
                try:
                    mail = message.parse(content) if (content := session.fetch(listed.uid)) else None
                except (ValueError, RecursionError):
                    continue
                yield from [mail] if mail and matches(trigger, mail) else []


def retrieve(trigger: MailTrigger, *, only_new: bool = False) -> Retrieval:
    with session_for(trigger.mailbox) as session:
        epoch = f"{trigger.place}:{session.open(trigger.mail_folder)}"
        cursor = Cursor.objects.filter(pk=trigger.pk, epoch=epoch).first() if only_new else None
        uids = session.uids(max(cursor.last_uid, cursor.old_through or 0) if cursor else 0)
        if cursor:
            passed = set(cursor.seen.filter(epoch=epoch).values_list("uid", flat=True))
            uids = [uid for uid in uids if uid not in passed]
        result = Retrieval(len(uids), min(len(uids), NEWEST))
        for mail in _matching(trigger, session, uids[-NEWEST:]):
            result.matching += 1
            if len(result.first) < SHOWN:
                result.first.append(
                    mail.data | {"body": mail.body[:200], "attachments": [name for name, _ in mail.attachments]}
                )
    return result


def test_connection(mailbox: Mailbox) -> str:
    """Opens the inbox too, since a shared mailbox can accept a login that may read nothing."""
    with session_for(mailbox) as session:
        session.open("")
        return f"It works. The inbox has {pluralize(len(session.uids()), 'mail')}."
