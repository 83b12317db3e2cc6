"""Goes through a folder's new mail once, for all the triggers that watch it."""

from contextlib import suppress

from django.db.models import QuerySet

from mailwatch import cursors, message
from mailwatch.matching import matches
from mailwatch.models import Cursor, MailTrigger, SeenMail
from mailwatch.session import MAX_MAIL, REFUSALS, Listed, Session
from orchestrator.db.blobs import Blob
from orchestrator.outbound.errors import PollError
from triggers.engine import intake
from triggers.engine.models import AfterSuccess
from triggers.polling.runner import Poll

BATCH_SIZE = 200
POLLS_BEFORE_GIVING_UP = 3
WAS_READ = "Somebody had read it before the poll, and this trigger takes only unread mail."


class Watcher:
    """One trigger's view of the folder."""

    def __init__(self, trigger: MailTrigger, validity: str, session: Session) -> None:
        self.trigger, self.cursor = trigger, trigger.cursor
        self.epoch = f"{self.cursor.place}:{validity}"
        self._stored = Cursor.objects.filter(pk=trigger.pk, place=self.cursor.place, old_before=self.cursor.old_before)
        if self.cursor.epoch != self.epoch:
            self.cursor.last_uid, self.cursor.old_through = 0, None
        self.rows: QuerySet[SeenMail] = self.cursor.seen.filter(epoch=self.epoch)
        self.earlier = self.cursor.seen.exclude(epoch=self.epoch)
        self.has_earlier = self.earlier.exists()
        self.passed = set() if session.has_ordered_uids else set(self.rows.values_list("uid", flat=True))

    def is_before(self, uid: str, session: Session) -> bool:
        return uid not in self.passed and (not session.has_ordered_uids or int(uid) > self.cursor.last_uid)

    def store(self, **fields: object) -> None:
        """In a transaction of the poll. An edit that has moved the trigger elsewhere ends the poll."""
        moved = {"epoch": self.epoch, "last_uid": self.cursor.last_uid, "old_through": self.cursor.old_through}
        if not self._stored.update(**moved | fields):
            raise Superseded

    def knows_again(self, uid: str, fingerprints: list[str]) -> bool:
        """Each earlier mail stands for one new UID, so of two alike the second is still new."""
        row = self.earlier.filter(fingerprint__in=fingerprints).order_by("pk").first() if self.has_earlier else None
        return row is not None and bool(self.earlier.filter(pk=row.pk).update(epoch=self.epoch, uid=uid))


class Superseded(Exception):
    """A trigger was edited during the poll."""


class FolderReader:
    def __init__(self, session: Session, validity: str, triggers: list[MailTrigger], visit: Poll) -> None:
        self.session, self.visit, self._has_given_up = session, visit, False
        self.watchers = [Watcher(trigger, validity, session) for trigger in triggers]
        self.listening = [
            each for each in self.watchers if each.trigger.is_listening and not cursors.is_being_asked(each.cursor)
        ]

    def run(self) -> None:
        if not self.listening:
            return
        session = self.session
        uids = session.uids(min(each.cursor.last_uid for each in self.listening))
        uids = [uid for uid in uids if any(each.is_before(uid, session) for each in self.listening)]
        for start in range(0, len(uids), BATCH_SIZE):
            self._read_portion(uids[start : start + BATCH_SIZE])
        for watcher in self.listening:
            highest = session.highest_uid()
            if watcher.cursor.old_before or watcher.cursor.epoch != watcher.epoch or watcher.cursor.last_uid < highest:
                with self.visit.storing():
                    watcher.store(old_before=None, last_uid=max(highest, watcher.cursor.last_uid))

    def _read_portion(self, uids: list[str]) -> None:
        session, listed = self.session, list(self.session.listed(uids))
        for watcher in self.watchers:
            watcher.passed |= set(watcher.rows.filter(uid__in=uids).values_list("uid", flat=True))
        for watcher in self.listening:
            self._pass_old(
                watcher,
                [
                    m.uid
                    for m in listed
                    if watcher.is_before(m.uid, session) and cursors.is_old(watcher.cursor, m, session)
                ],
            )
        ours = SeenMail.objects.filter(cursor__in=[each.cursor for each in self.watchers], uid__in=uids)
        marked = dict(
            ours.filter(epoch__in=[each.epoch for each in self.watchers])
            .exclude(marked_at=None)
            .values_list("uid", "marked_at")
        )
        for mail in listed:
            mail.marked_at = marked.get(mail.uid)
            if waiting := [each for each in self.listening if each.is_before(mail.uid, session)]:
                self._read(mail, waiting)
        if session.has_ordered_uids:
            with self.visit.storing():
                for watcher in self.listening:
                    watcher.cursor.last_uid = max(watcher.cursor.last_uid, int(uids[-1]))
                    watcher.passed.clear()
                    watcher.store()

    def _pass_old(self, watcher: Watcher, uids: list[str]) -> None:
        if uids:
            headers = self.session.headers(uids)
            rows = [
                SeenMail(
                    cursor=watcher.cursor, epoch=watcher.epoch, uid=uid, fingerprint=message.header_fingerprint(content)
                )
                for uid, content in headers.items()
            ]
            with self.visit.storing():
                watcher.store()
                SeenMail.objects.bulk_create(rows, ignore_conflicts=True)
            watcher.passed.update(uids)

    def _download(self, listed: Listed) -> "Arrival | None":
        """None if it has gone since it was listed."""
        session, uid = self.session, listed.uid
        try:
            if listed.size > MAX_MAIL:
                return Arrival(
                    listed, session.headers([uid]).get(uid, b""), f"It is larger than {MAX_MAIL // 2**20} MB."
                )
            if (content := session.fetch(uid)) is not None:
                return Arrival(listed, content, "")
            problem = "The server does not hand it out."
        except REFUSALS as error:
            problem = f"The server does not hand it out: {session.said(error)}."
        if not any(session.listed([uid])):  # This raises if it is the connection that has failed.
            return None
        # A few polls wait for it, and only one mail is given up in each, in case the server is just busy.
        if self.visit.failures < POLLS_BEFORE_GIVING_UP or self._has_given_up:
            raise PollError(f"Folder: the mail {uid} is yet to be read. {problem}")
        self._has_given_up = True
        return Arrival(listed, b"", problem)

    def _read(self, listed: Listed, watchers: list[Watcher]) -> None:
        if (arrival := self._download(listed)) is None:
            return
        # One transaction for all the triggers, before anything is done to the mail on the server.
        with self.visit.storing():
            rows = [arrival.offer_to(watcher) for watcher in watchers]
            if any(row and (row.to_mark or row.to_remove) for row in rows):
                # It will be marked or gone by the time that a paused trigger looks.
                paused = (each for each in self.watchers if each not in self.listening and not each.trigger.is_over)
                for watcher in (each for each in paused if each.is_before(listed.uid, self.session)):
                    if not cursors.is_old(watcher.cursor, listed, self.session):
                        arrival.offer_to(watcher)


class Arrival:
    """One downloaded mail."""

    def __init__(self, listed: Listed, content: bytes, problem: str) -> None:
        self.listed, self.content, self.problem = listed, content, problem
        self.mail: message.Mail | None = None
        self._files: list[intake.StoredFile] = []
        try:
            self.mail = message.parse(content) if content else None
        except Exception as error:  # Whatever is wrong with one mail must not hold up the next.
            self.problem = problem or f"The mail cannot be read: {type(error).__name__}: {str(error)[:200]}"
            with suppress(ValueError):
                self.mail = message.parse(content, headers_only=True)

    def offer_to(self, watcher: Watcher) -> SeenMail | None:
        trigger, uid, fingerprint = watcher.trigger, self.listed.uid, message.content_fingerprint(self.content)
        watcher.store()
        if (
            watcher.has_earlier
            and self.content
            and watcher.knows_again(uid, [fingerprint, message.header_fingerprint(self.content)])
        ):
            return None
        row = SeenMail(cursor=watcher.cursor, epoch=watcher.epoch, uid=uid, fingerprint=fingerprint)
        key, title = f"{watcher.epoch}:{uid}", self.mail.subject if self.mail else ""
        # What another trigger has marked while this one was watching is still unread to it.
        is_read = self.listed.is_read and not (
            self.listed.marked_at and self.listed.marked_at >= watcher.cursor.began_at
        )
        if not (is_read and trigger.unread_only):
            if self.problem:
                if self.mail is None or matches(trigger, self.mail, headers_only=True):
                    intake.fail(trigger, key, self.problem, title=title)
            elif self.mail and matches(trigger, self.mail):
                row.event = intake.record(
                    trigger, key, self.mail.data, title=title, files=self._stored(), is_batching=trigger.gathers
                )
                row.to_mark = bool(row.event) and trigger.mark_read and trigger.mailbox.protocol == "imap"
                row.to_remove = bool(row.event) and trigger.after != AfterSuccess.LEAVE
        elif self.mail and not self.problem and not self._was_there(watcher) and matches(trigger, self.mail):
            intake.skip(trigger, key, self.mail.data, WAS_READ, title=title, files=self._stored())
        row.save()
        return row

    def _was_there(self, watcher: Watcher) -> bool:
        """The read mail of earlier years needs no excuse."""
        received = self.listed.received_at
        return bool(watcher.trigger.include_existing and received and received < watcher.cursor.began_at)

    def _stored(self) -> list[intake.StoredFile]:
        assert self.mail
        if not self._files:
            self._files = [intake.StoredFile(name, Blob.store(content)) for name, content in self.mail.attachments]
            self._files.append(intake.StoredFile("mail.eml", Blob.store(self.content), "raw"))
        return self._files
