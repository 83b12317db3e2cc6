"""On our side and on decoded text, since servers' own searches differ and fail on accents."""

from mailwatch.message import Mail
from mailwatch.models import MailTrigger
from orchestrator.text.strings import fold, matches_mask


def matches(trigger: MailTrigger, mail: Mail, *, headers_only: bool = False) -> bool:
    texts = [fold(text) for text in (mail.body, *mail.texts)] if trigger.body else []
    results = (
        [_is_from(mail, fold(wanted)) for wanted in trigger.sender],
        [fold(wanted) in fold(mail.subject) for wanted in trigger.subject],
        [any(fold(wanted) in text for text in texts) for wanted in trigger.body],
        [any(matches_mask(name, mask) for name, _ in mail.attachments) for mask in trigger.attachments],
    )
    return all(any(found) for found in results[: 2 if headers_only else None] if found)


def _is_from(mail: Mail, wanted: str) -> bool:
    """Anybody can put an address in their display name, so what looks like one is sought in the address alone."""
    return wanted in fold(mail.sender) or (not set(wanted) & {"@", "."} and wanted in fold(mail.sender_name))
