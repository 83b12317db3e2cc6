"""Runs one poll of a mailbox, with one connection for all its triggers."""

from collections import defaultdict
from contextlib import suppress

from mailwatch import follow_up
from mailwatch.models import Mailbox, MailTrigger, build_epoch
from mailwatch.progress import TriggerEditedError
from mailwatch.protocols.connecting import open_session
from mailwatch.protocols.session import Session
from mailwatch.scanning import FolderScan
from orchestrator.outbound.errors import PollError
from orchestrator.text.words import pluralize
from triggers.engine import intake
from triggers.engine.state import with_state
from triggers.polling.runner import Poll


def poll_mailbox(mailbox: Mailbox, poll: Poll) -> None:
    """`triggers.polling.runner` calls this, since `Mailbox.poller` names it."""
    triggers = _load_triggers(mailbox)
    poll.was_idle = not any(trigger.is_listening for trigger in triggers)
    groups = [group for group in _group_by_location(triggers) if _needs_connection(group, poll)]
    try:
        if groups:
            _poll_folders(mailbox, groups, poll)
    finally:
        # Mail that was recorded before an error must not wait until the error is fixed.
        for trigger in triggers:
            _end_batch_if_complete(trigger, poll)


def _load_triggers(mailbox: Mailbox) -> list[MailTrigger]:
    """Leaves out a trigger that was never enabled, or not since its location was changed."""
    with_cursor = with_state(mailbox.triggers.filter(cursor__isnull=False))
    triggers = with_cursor.select_related("cursor").order_by("pk")
    return [trigger for trigger in triggers if trigger.cursor.location == trigger.location]


def _group_by_location(triggers: list[MailTrigger]) -> list[list[MailTrigger]]:
    groups = defaultdict(list)
    for trigger in triggers:
        groups[trigger.location].append(trigger)
    return list(groups.values())


def _group_by_server_folder(session: Session, triggers: list[MailTrigger]) -> list[list[MailTrigger]]:
    """A location ignores case, but on some servers "Orders" and "orders" are two mail folders."""
    if len({trigger.mail_folder for trigger in triggers}) == 1:
        return [triggers]
    groups = defaultdict(list)
    for trigger in triggers:
        groups[session.find_folder(trigger.mail_folder)].append(trigger)
    return list(groups.values())


def _needs_connection(triggers: list[MailTrigger], poll: Poll) -> bool:
    if poll.should_scan and any(trigger.is_listening for trigger in triggers):
        return True
    return follow_up.is_due(triggers)


def _poll_folders(mailbox: Mailbox, location_groups: list[list[MailTrigger]], poll: Poll) -> None:
    folder_groups = []
    error_messages = []
    with open_session(mailbox) as session:
        for triggers in location_groups:
            folder_groups.extend(_group_by_server_folder(session, triggers))
        for triggers in folder_groups:
            try:
                _poll_folder(session, triggers, poll)
            except PollError as error:
                error_messages.append(str(error))
    if error_messages:
        # Back off only if every mail folder has failed, so that a broken one does not delay the others.
        all_failed = len(error_messages) == len(folder_groups)
        raise PollError(" ".join(error_messages), backs_off=all_failed)


def _poll_folder(session: Session, triggers: list[MailTrigger], poll: Poll) -> None:
    """Mail is stored in the database first, and changed on the server afterwards."""
    uid_validity = session.open_folder(triggers[0].mail_folder)
    if poll.should_scan:
        with suppress(TriggerEditedError):  # The edit has already asked for another poll.
            FolderScan(session, uid_validity, triggers, poll).run()
    follow_up.run(session, triggers, build_epoch(triggers[0].location, uid_validity), poll)


def _end_batch_if_complete(trigger: MailTrigger, poll: Poll) -> None:
    """Batching events wait until the poll is over, and until there are `min_mails` of them."""
    count = intake.batching_events(trigger).count()
    if not count:
        return
    with poll.storing():
        if count >= trigger.min_mails:
            intake.end_batch(trigger)
        else:
            reason = f"This trigger has {pluralize(count, 'mail')}, and waits until it has {trigger.min_mails}."
            intake.batching_events(trigger).exclude(reason=reason).update(reason=reason)
