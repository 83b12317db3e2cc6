"""Turns a downloaded mail into an event for each trigger whose filters it matches."""

from contextlib import suppress
from datetime import datetime

from mailwatch import matching
from mailwatch.models import MailTrigger, SeenMail
from mailwatch.parsing import message
from mailwatch.parsing.fingerprints import content_fingerprint, header_fingerprint
from mailwatch.progress import TriggerProgress
from mailwatch.protocols.session import MailSummary
from orchestrator.db.blobs import Blob
from triggers.engine import intake
from triggers.engine.events import Event
from triggers.engine.models import AfterSuccess

ALREADY_READ = "Somebody had read the mail before the poll, and this trigger takes only unread mail."


class DownloadedMail:
    """One mail, which is parsed once and whose files are stored once, however many triggers record it.

    If `error_message` is given, `content` is only the headers, or is empty.
    """

    def __init__(self, summary: MailSummary, content: bytes, error_message: str = "") -> None:
        self.summary = summary
        self.content = content
        self.error_message = error_message
        self.parsed: message.Mail | None = None
        self._files: list[intake.StoredFile] = []
        if content:
            self._parse()

    def _parse(self) -> None:
        try:
            self.parsed = message.parse(self.content)
        except Exception as error:  # A malformed mail must not block the mail after it.
            if not self.error_message:
                self.error_message = f"The mail cannot be read: {type(error).__name__}: {str(error)[:200]}"
            # The fault may be in the headers themselves. The event then has no subject.
            with suppress(Exception):
                self.parsed = message.parse(self.content, headers_only=True)

    def record_for(self, progress: TriggerProgress, marked_at: datetime | None) -> SeenMail | None:
        """Saves that the trigger has seen the mail, and records its event if it gets one.

        `marked_at` is when another trigger marked the mail as read.
        Returns None if the trigger has already seen the mail under another UID.
        """
        trigger = progress.trigger
        uid = self.summary.uid
        fingerprint = content_fingerprint(self.content)
        progress.save_cursor()  # This raises if the trigger has been edited since the scan began.
        if progress.has_earlier_epochs and self.content:
            fingerprints = [fingerprint, header_fingerprint(self.content)]
            if progress.relink_seen_mail(uid, fingerprints):
                return None

        seen_mail = progress.build_seen_mail(uid, fingerprint)
        key = f"{progress.epoch}:{uid}"
        if trigger.unread_only and self._counts_as_read(progress, marked_at):
            self._record_skipped_event(progress, key)
        elif self.error_message:
            self._record_failed_event(trigger, key)
        else:
            seen_mail.event = self._record_event(trigger, key)
            if seen_mail.event:
                # `follow_up` does these two things later.
                seen_mail.to_mark = trigger.mark_read and trigger.mailbox.protocol == "imap"
                seen_mail.to_remove = trigger.after != AfterSuccess.LEAVE
        seen_mail.save()
        return seen_mail

    def _counts_as_read(self, progress: TriggerProgress, marked_at: datetime | None) -> bool:
        """A mail is still unread for this trigger if another trigger marked it after this one began."""
        if marked_at and marked_at >= progress.cursor.began_at:
            return False
        return self.summary.is_read

    def _record_event(self, trigger: MailTrigger, key: str) -> Event | None:
        mail = self.parsed
        if mail is None or not matching.matches(trigger, mail):
            return None
        files = self._store_files(mail)
        return intake.record(
            trigger, key, mail.event_data, title=mail.subject, files=files, is_batching=trigger.uses_batching
        )

    def _record_failed_event(self, trigger: MailTrigger, key: str) -> None:
        """A mail that cannot be read may be one that the trigger wants, unless its headers rule that out."""
        if self.parsed is None:
            intake.fail(trigger, key, self.error_message)
        elif matching.matches_headers(trigger, self.parsed):
            intake.fail(trigger, key, self.error_message, title=self.parsed.subject)

    def _record_skipped_event(self, progress: TriggerProgress, key: str) -> None:
        """The event shows why a matching mail got no job, and it can be replayed."""
        trigger = progress.trigger
        mail = self.parsed
        if mail is None or self.error_message:
            return
        # Record no skipped event for read mail that is older than the trigger.
        received_at = self.summary.received_at
        if trigger.include_existing and received_at and received_at < progress.cursor.began_at:
            return
        if matching.matches(trigger, mail):
            files = self._store_files(mail)
            intake.skip(trigger, key, mail.event_data, ALREADY_READ, title=mail.subject, files=files)

    def _store_files(self, mail: message.Mail) -> list[intake.StoredFile]:
        if not self._files:
            self._files = [intake.StoredFile(name, Blob.store(content)) for name, content in mail.attachments]
            self._files.append(intake.StoredFile("mail.eml", Blob.store(self.content), role="raw"))
        return self._files
