"""Tells a trigger's new mail from what was there before it."""

from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial

from django.db import transaction
from django.utils import timezone

from mailwatch import message
from mailwatch.models import Cursor, Mailbox, MailTrigger, SeenMail
from mailwatch.session import Listed, Session, session_for
from orchestrator.outbound.errors import PollError

# Somebody is waiting for the save, so the server gets little time. The poll does not go ahead of it.
BASELINE_TIMEOUT = 3.0
BASELINE_GRACE = timedelta(seconds=10)
# For mail that came during a poll. What that poll did take is known again by its content.
OVERLAP = timedelta(minutes=10)


def follow_edit(trigger: MailTrigger) -> None:
    cursor = Cursor.objects.filter(pk=trigger.pk).first()
    if trigger.enabled and (cursor is None or cursor.place != trigger.place):
        if cursor and (since := _same_watch_since(cursor, trigger)):
            old_before = None if trigger.include_existing else since
            Cursor.objects.filter(pk=cursor.pk).update(
                place=trigger.place, epoch="", last_uid=0, old_before=old_before, old_through=None, asked_at=None
            )
        else:
            begin(trigger, takes_existing=trigger.include_existing)
    if not trigger.mailbox.polls.filter(failures__gt=0).exists():  # Editing a trigger mends no login.
        trigger.mailbox.poll_soon()


def _same_watch_since(cursor: Cursor, trigger: MailTrigger) -> datetime | None:
    """An edit that only mends the way to the mail must not make what came meanwhile old. None for a real move."""
    if not cursor.epoch:  # It has never been opened, as with a mistyped folder.
        return cursor.old_before or cursor.began_at
    if cursor.place[:8] == trigger.place[:8]:  # Another name for the server.
        return cursor.began_at
    # A folder or a login that was renamed on the server.
    last_good = trigger.mailbox.polls.filter(failures__gt=0).values_list("last_good_at", flat=True).first()
    return max(cursor.began_at, last_good - OVERLAP) if last_good else None


def begin(trigger: MailTrigger, *, takes_existing: bool) -> None:
    """What it has seen stays, so that the same mailbox under another name fires nothing again."""
    now = None if takes_existing else timezone.now()
    fresh = {
        "place": trigger.place,
        "began_at": timezone.now(),
        "epoch": "",
        "last_uid": 0,
        "old_before": now,
        "old_through": None,
        "asked_at": now,
    }
    Cursor.objects.update_or_create(trigger_id=trigger.pk, defaults=fresh)
    transaction.on_commit(partial(_ask_server, trigger.mailbox_id), robust=True)


def _ask_server(mailbox_id: int) -> None:
    asking = Cursor.objects.filter(trigger__mailbox=mailbox_id, asked_at__gt=timezone.now() - BASELINE_GRACE)
    cursors, mailbox = list(asking.select_related("trigger")), Mailbox.objects.get(pk=mailbox_id)
    if cursors and not mailbox.polls.filter(failures__gt=0).exists():
        with suppress(PollError), session_for(mailbox, BASELINE_TIMEOUT) as session:
            for cursor in cursors:
                with suppress(PollError):
                    _note_what_is_there(cursor, session)
    Cursor.objects.filter(pk__in=[cursor.pk for cursor in cursors]).update(asked_at=None)


def _note_what_is_there(cursor: Cursor, session: Session) -> None:
    epoch = f"{cursor.place}:{session.open(cursor.trigger.mail_folder)}"
    old = {"old_through": session.highest_uid()} if session.has_ordered_uids else {"old_before": None}
    uids = [] if session.has_ordered_uids else session.uids()
    with transaction.atomic():
        if Cursor.objects.filter(pk=cursor.pk, asked_at=cursor.asked_at, epoch="").update(epoch=epoch, **old):
            rows = (SeenMail(cursor=cursor, epoch=epoch, uid=uid) for uid in uids)
            SeenMail.objects.bulk_create(rows, 500, ignore_conflicts=True)


def is_being_asked(cursor: Cursor) -> bool:
    return cursor.asked_at is not None and cursor.asked_at > timezone.now() - BASELINE_GRACE


def is_old(cursor: Cursor, mail: Listed, session: Session) -> bool:
    if cursor.old_before is None:
        return False
    if cursor.old_through is not None:
        return int(mail.uid) <= cursor.old_through
    # The server did not answer then. Its times are in whole seconds, and a doubt counts as new.
    received: datetime | None = mail.received_at or message.received_at(session.headers([mail.uid]).get(mail.uid, b""))
    return received is not None and received < cursor.old_before.replace(microsecond=0)
