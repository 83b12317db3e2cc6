"""Tracks how far one trigger has come in its mail folder during one scan."""

from mailwatch.models import Cursor, MailTrigger, SeenMail, build_epoch


class TriggerEditedError(Exception):
    """An edit has reset a trigger's cursor during the scan, so the scan must not go on."""


class TriggerProgress:
    """Wraps the trigger's `Cursor` and its `SeenMail` rows."""

    def __init__(self, trigger: MailTrigger, uid_validity: str, *, has_ordered_uids: bool) -> None:
        self.trigger = trigger
        self.cursor = trigger.cursor
        self.epoch = build_epoch(self.cursor.location, uid_validity)
        self._has_ordered_uids = has_ordered_uids
        # An edit that resets the cursor changes one of these fields. This query then finds no row.
        self._unedited_cursor = Cursor.objects.filter(
            pk=trigger.pk, location=self.cursor.location, old_before=self.cursor.old_before
        )
        if self.cursor.epoch != self.epoch:
            # The UIDs of another epoch mean nothing here, so the scan starts from the first mail.
            self.cursor.last_uid = 0
            self.cursor.last_old_uid = None

        self._seen_in_epoch = self.cursor.seen.filter(epoch=self.epoch)
        self._seen_in_earlier_epochs = self.cursor.seen.exclude(epoch=self.epoch)
        self.has_earlier_epochs = self._seen_in_earlier_epochs.exists()
        # With ordered UIDs, `last_uid` covers the finished batches, and this has only the current one.
        self.seen_uids: set[str] = set()
        if not has_ordered_uids:
            self.seen_uids.update(self._seen_in_epoch.values_list("uid", flat=True))

    def is_unseen(self, uid: str) -> bool:
        if uid in self.seen_uids:
            return False
        return not self._has_ordered_uids or int(uid) > self.cursor.last_uid

    def load_seen_uids(self, uids: list[str]) -> None:
        """A mail above `last_uid` may have been seen, by an interrupted scan or during a pause."""
        self.seen_uids.update(self._seen_in_epoch.filter(uid__in=uids).values_list("uid", flat=True))

    def build_seen_mail(self, uid: str, fingerprint: str) -> SeenMail:
        return SeenMail(cursor=self.cursor, epoch=self.epoch, uid=uid, fingerprint=fingerprint)

    def relink_seen_mail(self, uid: str, fingerprints: list[str]) -> bool:
        """If the mail was seen in an earlier epoch, gives its row the new UID and returns True.

        Each row is used once. So if one of two identical mails was seen, the other is still new.
        """
        earlier = self._seen_in_earlier_epochs
        seen_mail = earlier.filter(fingerprint__in=fingerprints).order_by("pk").first()
        if seen_mail is None:
            return False
        return earlier.filter(pk=seen_mail.pk).update(epoch=self.epoch, uid=uid) > 0

    def is_scan_saved(self, highest_uid: int) -> bool:
        """Whether `finish_scan` would change nothing."""
        cursor = self.cursor
        return cursor.old_before is None and cursor.epoch == self.epoch and cursor.last_uid >= highest_uid

    # Call the methods below inside `Poll.storing()`. Their `TriggerEditedError` rolls that back.

    def finish_batch(self, last_uid: int) -> None:
        self.cursor.last_uid = max(self.cursor.last_uid, last_uid)
        self.seen_uids.clear()
        self.save_cursor()

    def finish_scan(self, highest_uid: int) -> None:
        """All old mail has now been seen, so no later scan needs to check whether a mail is old."""
        self.cursor.last_uid = max(self.cursor.last_uid, highest_uid)
        self.cursor.old_before = None
        self.save_cursor()

    def save_cursor(self) -> None:
        updated = self._unedited_cursor.update(
            epoch=self.epoch,
            last_uid=self.cursor.last_uid,
            last_old_uid=self.cursor.last_old_uid,
            old_before=self.cursor.old_before,
        )
        if not updated:
            raise TriggerEditedError
