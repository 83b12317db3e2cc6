"""From the bytes of a mail to its text and its files. No network and no database."""

import binascii
import email
import hashlib
import io
import mimetypes
import quopri
import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from email.generator import BytesGenerator
from email.message import Message
from email.parser import BytesHeaderParser, BytesParser
from html.parser import HTMLParser
from itertools import count
from typing import Any

from mailwatch.headers import addresses, decode_words, moment, parameter, raw_header, text_of, with_sound_header
from orchestrator.text.strings import fold

MAX_BODY = 1_000_000  # characters in the event; the whole mail is a file of it
MAX_PARTS = 2000
HEADER_BYTES = 2**18  # Python keeps each line of the body even when it is asked for the header alone.
NO_CONTENT = {"application/applefile", "text/x-amp-html", "text/watch-html"}  # other forms of what is beside them
NAMING_HEADERS = ("message-id", "date", "from", "to", "subject")


def _nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)


class _VisibleText(HTMLParser):
    HIDDEN = frozenset(["style", "script", "title", "template"])
    BLOCKS = frozenset(
        ["p", "div", "br", "tr", "li", "table", "blockquote", "pre", "hr", *(f"h{n}" for n in range(1, 7))]
    )

    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self.hidden_by = ""

    def handle_starttag(self, tag: str, attrs: Any) -> None:
        self.hidden_by = "" if tag == "body" else self.hidden_by or (tag if tag in self.HIDDEN else "")
        self.pieces.append("\n" if tag in self.BLOCKS else " " if tag in {"td", "th"} else "")

    def handle_endtag(self, tag: str) -> None:
        self.hidden_by = "" if tag == self.hidden_by else self.hidden_by
        self.pieces.append("\n" if tag in self.BLOCKS else "")

    def handle_data(self, data: str) -> None:
        self.pieces.append("" if self.hidden_by else re.sub(r"\s+", " ", data))

    def parse_marked_section(self, i: int, report: bool = True) -> int:
        return self.parse_bogus_comment(i)  # Word writes <![if ...]>, and the library raises on some.


def visible_text(html: str) -> str:
    parser = _VisibleText()
    parser.feed(html)
    parser.close()
    return "\n".join(filter(None, (line.strip() for line in "".join(parser.pieces).splitlines())))


@dataclass
class Mail:
    subject: str
    sender: str
    sender_name: str
    headers: dict[str, Any]
    body: str = ""
    texts: list[str] = field(default_factory=list)  # every alternative, for matching
    attachments: list[tuple[str, bytes]] = field(default_factory=list)

    @property
    def data(self) -> dict[str, Any]:
        return {"subject": self.subject, "sender": self.sender, **self.headers, "body": self.body[:MAX_BODY]}


def parse(content: bytes, *, headers_only: bool = False) -> Mail:
    content, made = content[:HEADER_BYTES] if headers_only else content, count()

    def new_part(**options: Any) -> Message:
        """Counted as they are made, since millions would fill the memory."""
        if next(made) > MAX_PARTS:
            raise ValueError(f"it has more than {MAX_PARTS:,} parts")
        return Message(**options)

    root = BytesParser(new_part).parsebytes(with_sound_header(content), headersonly=headers_only)
    charset = next(filter(None, (part.get_content_charset() for part in root.walk())), None)
    origin, sent = raw_header(root, "from", charset), moment(raw_header(root, "date"))
    headers = {
        "to": addresses(raw_header(root, "to")),
        "cc": addresses(raw_header(root, "cc")),
        "date": sent and sent.isoformat(),
        "message_id": raw_header(root, "message-id"),
        "automatic": _is_automatic(root),
    }
    subject = _nfc(" ".join(decode_words(raw_header(root, "subject", charset)).split()))
    mail = Mail(subject, "".join(addresses(origin)[-1:]), decode_words(origin.rpartition("<")[0]), headers)
    markup = " ".join(_text(part) for part in root.walk() if part.get_content_type() == "text/html")
    mail.body = "" if headers_only else _nfc(_Walker(mail, markup).text_in(root))
    return mail


def _is_automatic(root: Message) -> bool:
    submitted = raw_header(root, "auto-submitted").lower()
    marks = any(raw_header(root, name) for name in ("x-autoreply", "x-autorespond"))
    is_bounce = root.get_content_type() == "multipart/report"
    return (
        marks
        or is_bounce
        or submitted.startswith("auto-replied")
        or raw_header(root, "precedence").lower() == "auto_reply"
    )


def _from_base64(content: bytes) -> bytes:
    """Piece by piece, since some senders pad each line and Python stops at the first padding."""
    pieces = re.sub(rb"[^A-Za-z0-9+/=]", b"", content).split(b"=")
    return b"".join(
        binascii.a2b_base64(piece[: len(piece) - (len(piece) % 4 == 1)] + b"==") for piece in pieces if piece
    )


def _bytes(part: Message) -> bytes:
    encoding = raw_header(part, "content-transfer-encoding").lower()
    if encoding == "base64":
        return _from_base64(str(part.get_payload()).encode(errors="ignore"))
    if encoding:
        part.replace_header("content-transfer-encoding", encoding)  # With a space after it, it is not decoded.
    payload = part.get_payload(decode=True)
    return payload if isinstance(payload, bytes) else b""


def _text(part: Message) -> str:
    content, charset = _bytes(part), parameter(part, "content-type", "charset")
    if not charset and (meta := re.search(rb"<meta[^<>]{0,200}charset=[\"']?([\w-]+)", content[:4096], re.IGNORECASE)):
        charset = meta[1].decode()
    return text_of(content, charset).replace("\r\n", "\n").removeprefix("\ufeff")


class _Walker:
    """Visits every part, since `iter_attachments` misses inline, signed and forwarded files."""

    def __init__(self, mail: Mail, markup: str) -> None:
        self.mail, self.shown = mail, set(re.findall(r"cid:([^\s\"'<>)]+)", markup))

    def text_in(self, part: Message) -> str:
        kind = part.get_content_type()
        name = parameter(part, "content-disposition", "filename") or parameter(part, "content-type", "name")
        children: Any = part.get_payload() if part.is_multipart() else None
        if kind in {"message/rfc822", "message/global"} and children:
            return self._forwarded(part, children[0], name)
        if kind in NO_CONTENT:
            return ""
        if children is not None:
            texts = [self.text_in(child) for child in (children[:1] if kind == "multipart/signed" else children)]
            return "\n\n".join(_without_repeats(texts) if kind == "multipart/alternative" else filter(None, texts))
        is_attached = raw_header(part, "content-disposition").lower().startswith("attachment")
        if kind.startswith(("text/plain", "text/html", "multipart/")) and not name and not is_attached:
            self.mail.texts.append(text := visible_text(_text(part)) if kind == "text/html" else _unflowed(part))
            return text.strip()
        shown_as = raw_header(part, "content-id").strip("<>")
        if not (kind.startswith("image/") and shown_as and shown_as in self.shown):
            self._attach(name, mimetypes.guess_extension(kind) or ".bin", _bytes(part))
        return ""

    def _forwarded(self, part: Message, inner: Message, name: str) -> str:
        buffer, encoding = io.BytesIO(), raw_header(part, "content-transfer-encoding").lower()
        with suppress(UnicodeError):  # The library cannot write back every broken mail that it can read.
            BytesGenerator(buffer, mangle_from_=False, maxheaderlen=0).flatten(inner, linesep="\r\n")
        content = buffer.getvalue()
        if decoder := DECODERS.get(encoding):  # Not allowed, but done.
            inner = email.message_from_bytes(content := decoder(content))
        self._attach(name and name.removesuffix(".eml") + ".eml", ".eml", content)
        return self.text_in(inner)

    def _attach(self, name: str, ending: str, content: bytes) -> None:
        self.mail.attachments.append(
            (_nfc(name.strip()) or f"attachment-{len(self.mail.attachments) + 1}{ending}", content)
        )


def _unflowed(part: Message) -> str:
    if parameter(part, "content-type", "format").lower() != "flowed":
        return _text(part)
    joint = "" if parameter(part, "content-type", "delsp").lower() == "yes" else " "
    return re.sub(r"(?<!^--) \n", joint, _text(part), flags=re.MULTILINE)


def _without_repeats(alternatives: list[str]) -> list[str]:
    """The first, and any other that mostly has other words, as when the first only says "see the HTML"."""
    kept: list[str] = []
    for text in filter(None, alternatives):
        words, known = set(fold(text).split()), set(fold(" ".join(kept)).split())
        kept += [text] if len(words - known) > len(words) / 3 else []
    return kept


def content_fingerprint(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def header_fingerprint(content: bytes) -> str:
    """For mail that was there before the trigger, which is not worth downloading whole."""
    root = BytesHeaderParser().parsebytes(content[:HEADER_BYTES])
    return hashlib.sha256(repr([raw_header(root, name) for name in NAMING_HEADERS]).encode()).hexdigest()


def received_at(content: bytes) -> Any:
    root = BytesHeaderParser().parsebytes(content)
    return moment(raw_header(root, "received")) or moment(raw_header(root, "date"))


DECODERS: dict[str, Callable[[bytes], bytes]] = {"base64": _from_base64, "quoted-printable": quopri.decodestring}
