"""Tests a mailbox's login, and previews which mail a trigger matches. It changes nothing."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from mailwatch.matching import matches
from mailwatch.models import Cursor, Mailbox, MailTrigger, build_epoch
from mailwatch.parsing import message
from mailwatch.protocols.connecting import open_session
from mailwatch.protocols.session import BATCH_SIZE, MAX_MAIL_BYTES, Session
from orchestrator.text.json_value import JsonValue
from orchestrator.text.words import pluralize

MAX_MAILS_CHECKED = 500
MAX_MAILS_SHOWN = 5
MAX_BODY_SHOWN = 200  # characters


@dataclass
class Preview:
    """The API returns these fields under these names."""

    total: int
    looked_at: int  # Only the newest mails are checked.
    matching: int = 0
    first: list[dict[str, JsonValue]] = field(default_factory=list)

    def __str__(self) -> str:
        checked = pluralize(self.total, "mail")
        if self.looked_at < self.total:
            checked = f"the newest {self.looked_at} of {checked}"
        verb = "matches" if self.matching == 1 else "match"
        return f"Of {checked}, {self.matching:,} {verb}."


def test_connection(mailbox: Mailbox) -> str:
    """It also opens the inbox, since a shared mailbox can accept a login that may read nothing."""
    with open_session(mailbox) as session:
        session.open_folder("")
        return f"It works. The inbox has {pluralize(len(session.list_uids()), 'mail')}."


def preview(trigger: MailTrigger, *, only_unseen: bool = False) -> Preview:
    with open_session(trigger.mailbox) as session:
        epoch = build_epoch(trigger.location, session.open_folder(trigger.mail_folder))
        uids = _list_unseen_uids(trigger, session, epoch) if only_unseen else session.list_uids()
        newest_uids = uids[-MAX_MAILS_CHECKED:]
        result = Preview(total=len(uids), looked_at=len(newest_uids))
        for mail in _download_matching_mail(trigger, session, newest_uids):
            result.matching += 1
            if len(result.first) < MAX_MAILS_SHOWN:
                result.first.append(_serialize(mail))
    return result


def _list_unseen_uids(trigger: MailTrigger, session: Session, epoch: str) -> list[str]:
    cursor = Cursor.objects.filter(pk=trigger.pk, epoch=epoch).first()
    if cursor is None:
        return session.list_uids()
    uids = session.list_uids(after=max(cursor.last_uid, cursor.last_old_uid or 0))
    seen_uids = set(cursor.seen.filter(epoch=epoch).values_list("uid", flat=True))
    return [uid for uid in uids if uid not in seen_uids]


def _download_matching_mail(trigger: MailTrigger, session: Session, uids: list[str]) -> Iterator[message.Mail]:
    for start in range(0, len(uids), BATCH_SIZE):
        for summary in session.fetch_summaries(uids[start : start + BATCH_SIZE]):
            if summary.size > MAX_MAIL_BYTES or (summary.is_read and trigger.unread_only):
                continue
            mail = _download_if_readable(session, summary.uid)
            if mail and matches(trigger, mail):
                yield mail


def _download_if_readable(session: Session, uid: str) -> message.Mail | None:
    content = session.fetch_content(uid)
    try:
        return message.parse(content) if content else None
    except Exception:  # Python's parser raises many kinds of error on a malformed mail.
        return None


def _serialize(mail: message.Mail) -> dict[str, JsonValue]:
    return {
        **mail.event_data,
        "body": mail.body[:MAX_BODY_SHOWN],
        "attachments": [attachment.name for attachment in mail.attachments],
    }
