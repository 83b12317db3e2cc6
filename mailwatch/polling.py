"""One poll of a mailbox: one connection for all its triggers. Mail is stored first, and touched afterwards."""

from collections import defaultdict
from contextlib import suppress

from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.utils import timezone

from mailwatch.models import Mailbox, MailTrigger, SeenMail
from mailwatch.reading import BATCH_SIZE, FolderReader, Superseded
from mailwatch.session import REFUSALS, Session, session_for
from orchestrator.outbound.errors import PollError
from orchestrator.text.words import pluralize
from triggers.engine import intake
from triggers.engine.events import Outcome, finished_its_data
from triggers.engine.models import AfterSuccess
from triggers.engine.state import with_state
from triggers.polling.runner import Poll


def poll(mailbox: Mailbox, visit: Poll) -> None:
    by_place = defaultdict(list)
    for trigger in with_state(mailbox.triggers.filter(cursor__isnull=False)).select_related("cursor").order_by("pk"):
        if trigger.cursor.place == trigger.place:
            by_place[trigger.place].append(trigger)
    visit.was_idle = not any(trigger.is_listening for triggers in by_place.values() for trigger in triggers)
    wanted = [triggers for triggers in by_place.values() if _has_work(triggers, visit)]
    try:
        if wanted:
            with session_for(mailbox) as session:
                folders = [same for triggers in wanted for same in _by_real_folder(session, triggers)]
                problems = [problem for triggers in folders if (problem := _visit_folder(session, triggers, visit))]
            if problems:
                # The other folders are fine, and must not wait for this one to be mended.
                raise PollError(" ".join(problems), backs_off=len(problems) == len(folders))
    finally:
        for trigger in (trigger for triggers in by_place.values() for trigger in triggers):
            _release(trigger, visit)


def _by_real_folder(session: Session, triggers: list[MailTrigger]) -> list[list[MailTrigger]]:
    """Orders and orders are one folder on most servers, but two on some."""
    if len({trigger.mail_folder for trigger in triggers}) == 1:
        return [triggers]
    by_name = defaultdict(list)
    for trigger in triggers:
        by_name[session.find(trigger.mail_folder)].append(trigger)
    return list(by_name.values())


def _has_work(triggers: list[MailTrigger], visit: Poll) -> bool:
    scans = visit.scans and any(trigger.is_listening for trigger in triggers)
    return scans or _to_mark(triggers).exists() or _to_remove(triggers).exists()


def _visit_folder(session: Session, triggers: list[MailTrigger], visit: Poll) -> str:
    try:
        validity = session.open(triggers[0].mail_folder)
        if visit.scans:
            with suppress(Superseded):  # The edit has asked for another poll.
                FolderReader(session, validity, triggers, visit).run()
        _follow_up(session, triggers, f"{triggers[0].place}:{validity}", visit)
    except PollError as error:
        return str(error)
    return ""


def _release(trigger: MailTrigger, visit: Poll) -> None:
    """Mail for a batch or a threshold is held until the poll is over, and until there is enough of it."""
    if held := intake.batching_events(trigger).count():
        with visit.storing():
            if held >= trigger.min_mails:
                intake.release_batch(trigger)
            else:
                reason = f"It has {pluralize(held, 'mail')}, and goes on at {trigger.min_mails}."
                intake.batching_events(trigger).exclude(reason=reason).update(reason=reason)


def _open_rows(triggers: list[MailTrigger]) -> QuerySet[SeenMail]:
    return SeenMail.objects.filter(Q(to_mark=True) | Q(to_remove=True), cursor__in=[trigger.pk for trigger in triggers])


def _to_mark(triggers: list[MailTrigger]) -> QuerySet[SeenMail]:
    has_had_its_turn = Q(event__job__isnull=False) | Q(event__outcome=Outcome.QUEUED)
    return _open_rows(triggers).filter(has_had_its_turn, to_mark=True, epoch=F("cursor__epoch"))


def _to_remove(triggers: list[MailTrigger]) -> QuerySet[SeenMail]:
    """Only once the job of every trigger that took the mail has succeeded."""
    same_mail = SeenMail.objects.filter(
        cursor__in=[each.pk for each in triggers], epoch=OuterRef("epoch"), uid=OuterRef("uid")
    )
    unfinished = (
        same_mail.filter(event__isnull=False)
        .exclude(finished_its_data("event"))
        .exclude(event__outcome=Outcome.SKIPPED)
    )
    return _open_rows(triggers).filter(
        finished_its_data("event"), ~Exists(unfinished), to_remove=True, epoch=F("cursor__epoch")
    )


def _follow_up(session: Session, triggers: list[MailTrigger], epoch: str, visit: Poll) -> None:
    try:
        for portion in _portions(_to_mark(triggers).filter(epoch=epoch)):
            # Noted first: after a crash in between, other triggers must not take it for read by a person.
            SeenMail.objects.filter(pk__in=portion).update(marked_at=timezone.now())
            session.mark_read(sorted(set(portion.values())))
            with visit.storing():
                SeenMail.objects.filter(pk__in=portion).update(to_mark=False)
        # Moving goes first, so that a trigger that deletes cannot take away what another is to keep.
        for trigger in sorted(
            (each for each in triggers if each.after != AfterSuccess.LEAVE),
            key=lambda each: each.after != AfterSuccess.MOVE,
        ):
            for portion in _portions(_to_remove(triggers).filter(epoch=epoch, cursor=trigger.pk)):
                gone = session.remove(
                    list(portion.values()), trigger.move_to if trigger.after == AfterSuccess.MOVE else ""
                )
                with visit.storing():
                    _open_rows(triggers).filter(epoch=epoch, uid__in=gone).update(to_mark=False, to_remove=False)
    except REFUSALS as error:
        raise PollError(f"Folder: mail cannot be marked, moved or deleted: {session.said(error)}.") from None


def _portions(rows: QuerySet[SeenMail]) -> list[dict[int, str]]:
    pairs = list(rows.order_by("pk").values_list("pk", "uid"))
    return [dict(pairs[start : start + BATCH_SIZE]) for start in range(0, len(pairs), BATCH_SIZE)]
