"""Parses a whole mail into the `Mail` that filters are matched against and events are made from."""

import unicodedata
from dataclasses import dataclass, field
from datetime import datetime
from email.message import Message
from email.parser import BytesHeaderParser, BytesParser
from email.policy import Policy, compat32

from mailwatch.parsing.body import Attachment, BodyReader
from mailwatch.parsing.headers import (
    MAX_HEADER_BYTES,
    decode_words,
    parse_addresses,
    parse_date,
    raw_header,
    repair_headers,
)
from orchestrator.text.json_value import JsonValue

# The event's `body` is cut to this many characters. The whole mail is one of the event's files.
MAX_BODY_LENGTH = 1_000_000
MAX_PARTS = 2000


@dataclass
class Mail:
    subject: str
    sender: str
    sender_name: str
    to: list[str]
    cc: list[str]
    date: datetime | None
    message_id: str
    is_automatic: bool
    body: str = ""
    # Every text part, including the alternatives that `body` leaves out. Filters search them all.
    texts: list[str] = field(default_factory=list)
    attachments: list[Attachment] = field(default_factory=list)
    # A forwarded mail in it is encrypted, so the filters cannot see everything.
    has_encrypted_attachment: bool = False

    @property
    def event_data(self) -> dict[str, JsonValue]:
        return {**self.header_data, "body": self.body[:MAX_BODY_LENGTH]}

    @property
    def header_data(self) -> dict[str, JsonValue]:
        return {
            "subject": self.subject,
            "sender": self.sender,
            "to": list(self.to),
            "cc": list(self.cc),
            "date": self.date.isoformat() if self.date else None,
            "message_id": self.message_id,
            "automatic": self.is_automatic,
        }


def parse(content: bytes, *, headers_only: bool = False) -> Mail:
    if headers_only:
        content = content[:MAX_HEADER_BYTES]
    parser = _MimeParser()
    root = parser.parse(content, headers_only=headers_only)
    mail = _read_headers(root)
    if not headers_only:
        reader = BodyReader(parser.parse)
        mail.body = unicodedata.normalize("NFC", reader.read_root(root))
        mail.texts = reader.texts
        mail.attachments = reader.attachments
        mail.has_encrypted_attachment = reader.has_encrypted_attachment
    return mail


def parse_received_at(headers: bytes) -> datetime | None:
    """When the mail arrived, according to its headers. POP3 has no other way to tell."""
    root = BytesHeaderParser().parsebytes(headers)
    return parse_date(raw_header(root, "received")) or parse_date(raw_header(root, "date"))


class _MimeParser:
    """Counts the parts of one mail and its containers while it parses, since millions would fill the memory."""

    def __init__(self) -> None:
        self._part_count = 0

    def parse(self, content: bytes, *, headers_only: bool = False) -> Message:
        return BytesParser(self._create_part).parsebytes(repair_headers(content), headersonly=headers_only)

    def _create_part(self, policy: "Policy[Message]" = compat32) -> Message:
        if self._part_count > MAX_PARTS:
            raise ValueError(f"it has more than {MAX_PARTS:,} parts")
        self._part_count += 1
        return Message(policy)


def _read_headers(root: Message) -> Mail:
    # A header with unencoded bytes is usually in the same charset as the body.
    charset = _first_charset(root)
    from_header = raw_header(root, "from", charset)
    senders = parse_addresses(from_header)
    subject = decode_words(raw_header(root, "subject", charset))
    return Mail(
        subject=unicodedata.normalize("NFC", " ".join(subject.split())),
        sender=senders[-1] if senders else "",
        sender_name=decode_words(from_header.rpartition("<")[0]),
        to=parse_addresses(raw_header(root, "to")),
        cc=parse_addresses(raw_header(root, "cc")),
        date=parse_date(raw_header(root, "date")),
        message_id=raw_header(root, "message-id"),
        is_automatic=_is_automatic(root),
    )


def _first_charset(root: Message) -> str | None:
    for part in root.walk():
        charset = part.get_content_charset()
        if charset:
            return charset
    return None


def _is_automatic(root: Message) -> bool:
    """Whether the mail is an automatic reply or a bounce."""
    if raw_header(root, "x-autoreply") or raw_header(root, "x-autorespond"):
        return True
    return (
        root.get_content_type() == "multipart/report"
        or raw_header(root, "auto-submitted").lower().startswith("auto-replied")
        or raw_header(root, "precedence").lower() == "auto_reply"
    )
