"""Finds the new mail in a mail folder, and downloads each mail once for all the triggers that watch it."""

from datetime import datetime

from mailwatch import cursors
from mailwatch.models import MailTrigger, SeenMail
from mailwatch.parsing.fingerprints import header_fingerprint
from mailwatch.progress import TriggerProgress
from mailwatch.protocols.session import BATCH_SIZE, MAX_MAIL_BYTES, PROTOCOL_ERRORS, MailSummary, Session
from mailwatch.recording import DownloadedMail
from orchestrator.outbound.errors import PollError
from triggers.polling.runner import Poll

# After this many failed polls in a row, a mail that the server does not send becomes a failed event.
MAX_FAILED_POLLS = 3


class FolderScan:
    """One scan of the session's open mail folder."""

    def __init__(self, session: Session, uid_validity: str, triggers: list[MailTrigger], poll: Poll) -> None:
        self.session = session
        self.poll = poll
        self._has_given_up_a_mail = False
        self.active: list[TriggerProgress] = []
        # These triggers do not scan now. They only record mail that an active one is going to change.
        self.inactive: list[TriggerProgress] = []
        for trigger in triggers:
            progress = TriggerProgress(trigger, uid_validity, has_ordered_uids=session.has_ordered_uids)
            if trigger.is_listening and not cursors.is_waiting_for_baseline(progress.cursor):
                self.active.append(progress)
            else:
                self.inactive.append(progress)

    def run(self) -> None:
        if not self.active:
            return
        # This is read first. A mail that arrives during the scan gets a higher UID, and so the next scan finds it.
        highest_uid = self.session.highest_uid()
        lowest_last_uid = min(progress.cursor.last_uid for progress in self.active)
        uids = [uid for uid in self.session.list_uids(after=lowest_last_uid) if self._not_seen_by(uid)]
        for start in range(0, len(uids), BATCH_SIZE):
            self._scan_batch(uids[start : start + BATCH_SIZE])

        for progress in self.active:
            if not progress.is_scan_saved(highest_uid):
                with self.poll.storing():
                    progress.finish_scan(highest_uid)

    def _not_seen_by(self, uid: str) -> list[TriggerProgress]:
        """Returns the active triggers that have not seen this mail."""
        return [progress for progress in self.active if progress.is_unseen(uid)]

    def _scan_batch(self, uids: list[str]) -> None:
        summaries = self.session.fetch_summaries(uids)
        for progress in self.active + self.inactive:
            progress.load_seen_uids(uids)
        for progress in self.active:
            self._skip_old_mail(progress, summaries)

        marked_at_by_uid = self._load_marked_at(uids)
        for summary in summaries:
            if not self._not_seen_by(summary.uid):
                continue
            mail = self._download(summary)
            if mail is not None:
                self._record(mail, marked_at_by_uid.get(summary.uid))

        if self.session.has_ordered_uids:
            with self.poll.storing():
                for progress in self.active:
                    progress.finish_batch(last_uid=int(uids[-1]))

    def _is_old(self, progress: TriggerProgress, summary: MailSummary) -> bool:
        return cursors.is_old(progress.cursor, summary, self.session)

    def _skip_old_mail(self, progress: TriggerProgress, summaries: list[MailSummary]) -> None:
        """Old mail gets no event. Its fingerprint is stored, so that it is still old under a new UID."""
        unseen = [summary for summary in summaries if progress.is_unseen(summary.uid)]
        old_uids = [summary.uid for summary in unseen if self._is_old(progress, summary)]
        if not old_uids:
            return
        seen_mails = [
            progress.build_seen_mail(uid, header_fingerprint(headers))
            for uid, headers in self.session.fetch_headers(old_uids).items()
        ]
        with self.poll.storing():
            progress.save_cursor()
            SeenMail.objects.bulk_create(seen_mails, ignore_conflicts=True)
        progress.seen_uids.update(old_uids)

    def _load_marked_at(self, uids: list[str]) -> dict[str, datetime | None]:
        """Returns when one of these triggers marked each mail as read, by UID."""
        all_triggers = self.active + self.inactive
        marked = SeenMail.objects.filter(
            cursor__in=[progress.cursor for progress in all_triggers],
            epoch__in=[progress.epoch for progress in all_triggers],
            uid__in=uids,
            marked_at__isnull=False,
        )
        return dict(marked.values_list("uid", "marked_at"))

    def _download(self, summary: MailSummary) -> DownloadedMail | None:
        """Returns None if the mail has been deleted since it was listed."""
        uid = summary.uid
        try:
            if summary.size > MAX_MAIL_BYTES:
                headers = self.session.fetch_headers([uid]).get(uid, b"")
                error_message = f"The mail is larger than {MAX_MAIL_BYTES // 2**20} MB."
                return DownloadedMail(summary, headers, error_message)
            content = self.session.fetch_content(uid)
            if content is not None:
                return DownloadedMail(summary, content)
            error_message = "The server did not send the mail."
        except PROTOCOL_ERRORS as error:
            error_message = f"The server did not send the mail: {self.session.describe_error(error)}."

        # If the connection has failed, this call raises, and the mail is not blamed for it.
        if not self.session.fetch_summaries([uid]):
            return None
        # The server may only be busy. So several polls try, and each poll gives up at most one mail.
        if self.poll.previous_failures < MAX_FAILED_POLLS or self._has_given_up_a_mail:
            raise PollError(f"Mail folder: the mail with UID {uid} is tried again at the next poll. {error_message}")
        self._has_given_up_a_mail = True
        return DownloadedMail(summary, b"", error_message)

    def _record(self, mail: DownloadedMail, marked_at: datetime | None) -> None:
        """Stores the mail for all the triggers in one transaction, before it is changed on the server."""
        uid = mail.summary.uid
        with self.poll.storing():
            will_be_changed = False
            for progress in self._not_seen_by(uid):
                seen_mail = mail.record_for(progress, marked_at)
                if seen_mail and (seen_mail.to_mark or seen_mail.to_remove):
                    will_be_changed = True
            if not will_be_changed:
                return
            # When a paused trigger scans again, the mail will be read or gone. So it records the mail now.
            for progress in self.inactive:
                if progress.trigger.is_over or not progress.is_unseen(uid):
                    continue
                if not self._is_old(progress, mail.summary):
                    mail.record_for(progress, marked_at)
