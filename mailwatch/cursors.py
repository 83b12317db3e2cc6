"""Sets up a trigger's cursor, and keeps it in line with edits of the trigger and its mailbox.

An edit loses nothing and floods nothing. The settings that it replaces are kept as `EarlierSettings`,
and a mail folder that it leaves as a `PreviousFolder`. `recording` then runs the mail that those
settings would have found, and sets aside the earlier mail that only the new settings find.
"""

from datetime import datetime, timedelta
from typing import TypedDict

from django.utils import timezone

from mailwatch import baselines
from mailwatch.models import (
    FILTER_FIELDS,
    Cursor,
    Mailbox,
    MailTrigger,
    PreviousFolder,
    is_same_account_and_folder,
)
from orchestrator.db.commits import after_commit

# The mail server's clock may differ from ours, so "since the last scan" starts this much earlier.
# Mail that the scan did record is recognized by its fingerprint.
LAST_SCAN_OVERLAP = timedelta(minutes=10)


class Settings(TypedDict):
    """What decides, besides the location, which mail a trigger finds. It is stored under these keys."""

    mailbox: int
    port: int | None
    mail_folder: str
    filters: dict[str, object]


def on_saved(trigger: MailTrigger) -> None:
    """Gives a trigger a cursor when it is first enabled, records an edit, and asks for a poll."""
    cursor = _lock_cursor(trigger)
    if cursor is None:
        if trigger.enabled:
            reset(trigger, include_existing=trigger.include_existing)
    elif cursor.location != trigger.location or cursor.settings != _settings_of(trigger):
        _record_edit(cursor, trigger)
    _poll_soon(trigger.mailbox)


def reset(trigger: MailTrigger, *, include_existing: bool) -> None:
    """Starts the cursor from now.

    The `SeenMail` rows stay, so that the same mailbox under another name starts no job twice.
    """
    now = timezone.now()
    stored = _lock_cursor(trigger)
    cursor = Cursor(
        trigger_id=trigger.pk,
        location=trigger.location,
        began_at=now,
        old_before=now,
        takes_old_mail=include_existing,
        settings=_settings_of(trigger),
        revision=stored.revision + 1 if stored else 0,
    )
    baselines.request(cursor, trigger.mailbox)
    cursor.earlier_settings.all().delete()
    cursor.previous_folders.update(needs_scan=False)


def _lock_cursor(trigger: MailTrigger) -> Cursor | None:
    """Waits for a scan that is storing a mail. A new revision then ends that scan."""
    # A poll locks its own row before a cursor, so this takes the two in the same order.
    list(trigger.mailbox.polls.select_for_update().values_list("pk"))
    return Cursor.objects.select_for_update(no_key=True).filter(pk=trigger.pk).first()


def _settings_of(trigger: MailTrigger) -> Settings:
    return Settings(
        mailbox=trigger.mailbox_id,
        port=trigger.mailbox.port,
        mail_folder=trigger.mail_folder,
        filters={name: getattr(trigger, name) for name in FILTER_FIELDS},
    )


def _poll_soon(mailbox: Mailbox) -> None:
    # A failing mailbox keeps backing off, since an edit of a trigger cannot fix a refused login.
    if not mailbox.is_failing:
        mailbox.poll_soon()


def _record_edit(cursor: Cursor, trigger: MailTrigger) -> None:
    now = timezone.now()
    earlier: Settings = cursor.settings
    current = _settings_of(trigger)
    cursor.earlier_settings.create(
        revision=cursor.revision, filters=earlier["filters"], locations=[cursor.location], ended_at=now
    )
    if cursor.location != trigger.location:
        _change_location(cursor, trigger, now)
    elif (earlier["port"], earlier["mail_folder"]) != (current["port"], current["mail_folder"]):
        _allow_for_other_mail(cursor)
    cursor.settings = current
    cursor.revision += 1
    baselines.request(cursor, trigger.mailbox)


def _allow_for_other_mail(cursor: Cursor) -> None:
    """Another port, or another spelling of the mail folder, has the same location but may have other mail."""
    cursor.backlog_since = _backlog_start(cursor)
    if cursor.old_before is None:
        cursor.old_before = cursor.began_at
        # If the epoch is the same, this makes all unseen mail new. In another epoch it is ignored.
        cursor.last_old_uid = cursor.last_uid if cursor.trigger.mailbox.protocol == "imap" else None


def _change_location(cursor: Cursor, trigger: MailTrigger, now: datetime) -> None:
    old_mailbox = Mailbox.objects.filter(pk=cursor.settings["mailbox"]).first()
    position = PreviousFolder(
        location=trigger.location, old_before=cursor.began_at, takes_old_mail=trigger.include_existing
    )
    if _is_correction(cursor, trigger, old_mailbox):
        position.backlog_since = _backlog_start(cursor)
        for settings in cursor.earlier_settings.all():
            if cursor.location in settings.locations:
                settings.locations.append(trigger.location)
                settings.save()

    # An edit may lead back to a mail folder whose last scan has not happened. The cursor then goes on from there.
    same_location = cursor.previous_folders.filter(location=trigger.location)
    position = same_location.filter(needs_scan=True).first() or position
    same_location.delete()
    # An interrupted last scan may have passed over mail that came after the trigger had left.
    position.last_uid = 0

    if old_mailbox:
        cursor.previous_folders.create(
            mailbox=old_mailbox, mail_folder=cursor.settings["mail_folder"], left_at=now, **cursor.position_values()
        )
        after_commit(_poll_soon, old_mailbox)  # Its poll's row must not be locked after the cursor.
    for name, value in position.position_values().items():
        setattr(cursor, name, value)


def _is_correction(cursor: Cursor, trigger: MailTrigger, old_mailbox: Mailbox | None) -> bool:
    """Whether the edit only fixes the way to the same mail. The backlog then runs."""
    # One `apply` may correct the host and also choose another mail folder. Nothing is opened between those edits.
    has_just_been_corrected = baselines.is_awaited(cursor) and cursor.backlog_since is not None
    if not cursor.epoch and not has_just_been_corrected:
        # The previous mail folder was never opened, for example because its name was mistyped.
        return True
    if is_same_account_and_folder(cursor.location, trigger.location):
        # The edit probably gives another name for the same server.
        return True
    # If the polls are failing, the mail folder or the login was probably renamed on the server.
    return old_mailbox is not None and _are_scans_failing(cursor, old_mailbox)


def _are_scans_failing(cursor: Cursor, mailbox: Mailbox) -> bool:
    """A poll also fails if only the mail folder of another trigger does. This trigger has then scanned since."""
    failing = mailbox.polls.filter(failures__gt=0)
    if cursor.scanned_at:
        failing = failing.filter(last_good_at__gte=cursor.scanned_at)
    return failing.exists()


def _backlog_start(cursor: Cursor) -> datetime | None:
    if cursor.scanned_at is None:
        return cursor.backlog_since
    return cursor.scanned_at - LAST_SCAN_OVERLAP
