"""Decides whether a mail matches a trigger's filters.

Every filter that is set must match, and a filter matches if any one of its values does. The server's
own search is not used, since it differs between servers and fails on accents.
"""

from mailwatch.models import MailTrigger
from mailwatch.parsing.message import Mail
from orchestrator.text.strings import fold, matches_pattern


def matches(trigger: MailTrigger, mail: Mail) -> bool:
    if not matches_headers(trigger, mail):
        return False
    if trigger.body and not _contains_any([mail.body, *mail.texts], trigger.body):
        return False
    return not trigger.attachments or any(_has_attachment(mail, mask) for mask in trigger.attachments)


def matches_headers(trigger: MailTrigger, mail: Mail) -> bool:
    """Applies only the sender and subject filters."""
    if trigger.sender and not any(_is_from(mail, sender) for sender in trigger.sender):
        return False
    return not trigger.subject or _contains_any([mail.subject], trigger.subject)


def _is_from(mail: Mail, sender: str) -> bool:
    sender = fold(sender)
    if sender in fold(mail.sender):
        return True
    # Anybody can put an address in their display name, so the name is not searched for an address.
    looks_like_address = "@" in sender or "." in sender
    return not looks_like_address and sender in fold(mail.sender_name)


def _contains_any(texts: list[str], phrases: list[str]) -> bool:
    for text in texts:
        folded_text = fold(text)
        if any(fold(phrase) in folded_text for phrase in phrases):
            return True
    return False


def _has_attachment(mail: Mail, mask: str) -> bool:
    return any(matches_pattern(attachment.name, mask) for attachment in mail.attachments)
