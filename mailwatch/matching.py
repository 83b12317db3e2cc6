"""Decides whether a mail matches a trigger's filters.

Every filter that is set must match, and a filter matches if any one of its values does. The server's
own search is not used, since it differs between servers and fails on accents.
"""

import re

from mailwatch.models import MailTrigger
from mailwatch.parsing.message import Mail
from orchestrator.text.strings import fold, matches_pattern

ALREADY_READ = "Somebody had read the mail before the poll, and this trigger takes only unread mail."


def matches(trigger: MailTrigger, mail: Mail) -> bool:
    return not why_no_match(trigger, mail)


def why_no_match(trigger: MailTrigger, mail: Mail) -> str:
    """Names the first filter that the mail fails. It is empty if the mail matches."""
    reason = why_headers_do_not_match(trigger, mail)
    if reason:
        return reason
    if trigger.body and not _contains_any([mail.body, *mail.texts], trigger.body):
        return _describe_filter("body", trigger.body)
    if trigger.attachments and not any(_has_attachment(mail, mask) for mask in trigger.attachments):
        return _describe_filter("attachments", trigger.attachments)
    return ""


def why_headers_do_not_match(trigger: MailTrigger, mail: Mail) -> str:
    """Applies only the sender and subject filters."""
    if trigger.sender and not any(_is_from(mail, sender) for sender in trigger.sender):
        return _describe_filter("sender", trigger.sender)
    if trigger.subject and not _contains_any([mail.subject], trigger.subject):
        return _describe_filter("subject", trigger.subject)
    return ""


def takes_read_mail(trigger: MailTrigger, *, is_old: bool) -> bool:
    if trigger.unread_only is None:
        return not is_old
    return not trigger.unread_only


def _describe_filter(name: str, values: list[str]) -> str:
    shown = ", ".join(values)
    if len(shown) > 200:  # The reason is stored for every mail, and a list of senders can be long.
        shown = f"{shown[:200]}..."
    return f"The mail does not match the {name} filter ({shown})."


def _is_from(mail: Mail, sender: str) -> bool:
    address = fold(mail.sender)
    sender = fold(sender)
    if "@" not in sender and "." not in sender:
        # Anybody can put an address in their display name, so the name is searched only for other text.
        texts = [address, fold(mail.sender_name).strip('"')]
        if "*" in sender:
            return any(matches_pattern(text, sender) for text in texts)
        return any(sender in text for text in texts)
    return any(_matches_address(address, pattern) for pattern in _without_display_names(sender))


def _without_display_names(sender: str) -> list[str]:
    """Mail programs copy addresses as `Acme <billing@example.com>`, and put semicolons between them."""
    patterns = []
    for entry in sender.split(";"):
        in_brackets = re.findall(r"[<\[]([^<>\[\]]*@[^<>\[\]]*)[>\]]", entry)
        pattern = in_brackets[-1] if in_brackets else entry
        patterns.append(pattern.strip(" \"'").removeprefix("mailto:"))
    return [pattern for pattern in patterns if pattern]


def _matches_address(address: str, pattern: str) -> bool:
    local_part, _, domain = address.rpartition("@")
    if "@" in pattern:
        local_pattern, _, domain_pattern = pattern.rpartition("@")
        return matches_pattern(local_part, local_pattern or "*") and matches_pattern(domain, domain_pattern or "*")
    if "*" in pattern:
        return matches_pattern(address, pattern) or matches_pattern(domain, pattern)
    return f".{domain}".endswith(f".{pattern.removeprefix('.')}")


def _contains_any(texts: list[str], phrases: list[str]) -> bool:
    for text in texts:
        folded_text = fold(text)
        if any(fold(phrase) in folded_text for phrase in phrases):
            return True
    return False


def _has_attachment(mail: Mail, mask: str) -> bool:
    return any(matches_pattern(attachment.name, mask) for attachment in mail.attachments)
