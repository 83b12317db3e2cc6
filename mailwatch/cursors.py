"""Sets up a trigger's cursor, and tells new mail from old mail.

Mail is old if it was there before the trigger was first enabled. Right after that save, the server
is asked which mail it has. The answer is the "baseline". If the server does not answer, the time of
the save is compared with the time at which each mail arrived.
"""

from contextlib import suppress
from datetime import datetime, timedelta

from django.db import transaction
from django.utils import timezone

from mailwatch.models import Cursor, Mailbox, MailTrigger, SeenMail, build_epoch, is_same_account_and_folder
from mailwatch.parsing.message import parse_received_at
from mailwatch.protocols.connecting import open_session
from mailwatch.protocols.session import MailSummary, Session
from orchestrator.db.commits import after_commit
from orchestrator.outbound.errors import PollError

# A user is waiting for the save to finish, so the server gets only a few seconds.
BASELINE_TIMEOUT = 3.0
# Polls do not scan for a trigger until its baseline is stored, or until this time has passed.
MAX_BASELINE_WAIT = timedelta(seconds=10)
# A poll may miss mail that arrives while it runs, so "since the last good poll" starts this much
# earlier. Mail that the poll did record is recognized by its fingerprint.
LAST_POLL_OVERLAP = timedelta(minutes=10)


def on_saved(trigger: MailTrigger) -> None:
    """Gives an enabled trigger a cursor for its current location, and asks for a poll."""
    cursor = Cursor.objects.filter(pk=trigger.pk).first()
    if trigger.enabled:
        if cursor is None:
            reset(trigger, include_existing=trigger.include_existing)
        elif cursor.location != trigger.location:
            _change_location(cursor, trigger)
    # A failing mailbox keeps backing off, since an edit of a trigger cannot fix a refused login.
    if not _is_failing(trigger.mailbox):
        trigger.mailbox.poll_soon()


def reset(trigger: MailTrigger, *, include_existing: bool) -> None:
    """Starts the cursor from now.

    The `SeenMail` rows stay, so that the same mailbox under another name starts no job twice.
    """
    now = timezone.now()
    baseline_at = None if include_existing else now
    Cursor.objects.update_or_create(
        trigger_id=trigger.pk,
        defaults={
            "location": trigger.location,
            "began_at": now,
            "epoch": "",
            "last_uid": 0,
            "old_before": baseline_at,
            "last_old_uid": None,
            "baseline_requested_at": baseline_at,
        },
    )
    after_commit(_store_baselines, trigger.mailbox_id)


def is_waiting_for_baseline(cursor: Cursor) -> bool:
    requested_at = cursor.baseline_requested_at
    return requested_at is not None and requested_at > timezone.now() - MAX_BASELINE_WAIT


def is_old(cursor: Cursor, summary: MailSummary, session: Session) -> bool:
    if cursor.old_before is None:
        return False
    if cursor.last_old_uid is not None:
        return int(summary.uid) <= cursor.last_old_uid

    # There is no baseline, so the time of arrival decides.
    received_at = summary.received_at
    if received_at is None:
        headers = session.fetch_headers([summary.uid]).get(summary.uid, b"")
        received_at = parse_received_at(headers)
    # The server's times are in whole seconds. When in doubt, the mail counts as new.
    return received_at is not None and received_at < cursor.old_before.replace(microsecond=0)


def _is_failing(mailbox: Mailbox) -> bool:
    return mailbox.polls.filter(failures__gt=0).exists()


def _change_location(cursor: Cursor, trigger: MailTrigger) -> None:
    new_since = _new_since_if_same_mail(cursor, trigger)
    if new_since is None:
        reset(trigger, include_existing=trigger.include_existing)
        return
    Cursor.objects.filter(pk=cursor.pk).update(
        location=trigger.location,
        epoch="",
        last_uid=0,
        old_before=None if trigger.include_existing else new_since,
        last_old_uid=None,
        baseline_requested_at=None,
    )


def _new_since_if_same_mail(cursor: Cursor, trigger: MailTrigger) -> datetime | None:
    """Returns from when mail counts as new, or None if the edit points the trigger at other mail.

    An edit may only fix the way to the same mail. What arrived before the fix must then stay new.
    """
    if not cursor.epoch:
        # The previous mail folder was never opened, for example because its name was mistyped.
        return cursor.old_before or cursor.began_at
    if is_same_account_and_folder(cursor.location, trigger.location):
        # The edit probably gives another name for the same server.
        return cursor.began_at
    last_good_at = trigger.mailbox.polls.filter(failures__gt=0).values_list("last_good_at", flat=True).first()
    if last_good_at:
        # The polls are failing, so the mail folder or the login was probably renamed on the server.
        return max(cursor.began_at, last_good_at - LAST_POLL_OVERLAP)
    return None


def _store_baselines(mailbox_id: int) -> None:
    """Stores the baseline of each of the mailbox's cursors that is waiting for one."""
    waiting = Cursor.objects.filter(
        trigger__mailbox=mailbox_id, baseline_requested_at__gt=timezone.now() - MAX_BASELINE_WAIT
    )
    cursors = list(waiting.select_related("trigger"))
    mailbox = Mailbox.objects.get(pk=mailbox_id)
    if cursors and not _is_failing(mailbox):
        # Errors are ignored, since `is_old` works without a baseline and the poll will report them.
        with suppress(PollError), open_session(mailbox, BASELINE_TIMEOUT) as session:
            for cursor in cursors:
                with suppress(PollError):
                    _store_baseline(cursor, session)
    Cursor.objects.filter(pk__in=[cursor.pk for cursor in cursors]).update(baseline_requested_at=None)


def _store_baseline(cursor: Cursor, session: Session) -> None:
    epoch = build_epoch(cursor.location, session.open_folder(cursor.trigger.mail_folder))
    # This finds no row if a poll or another edit has changed the cursor in the meantime.
    unchanged_cursor = Cursor.objects.filter(pk=cursor.pk, baseline_requested_at=cursor.baseline_requested_at, epoch="")
    if session.has_ordered_uids:
        unchanged_cursor.update(epoch=epoch, last_old_uid=session.highest_uid())
        return
    # These UIDs have no order, so each old mail needs a row.
    seen_mails = [SeenMail(cursor=cursor, epoch=epoch, uid=uid) for uid in session.list_uids()]
    with transaction.atomic():
        if unchanged_cursor.update(epoch=epoch, old_before=None):
            SeenMail.objects.bulk_create(seen_mails, batch_size=500, ignore_conflicts=True)
