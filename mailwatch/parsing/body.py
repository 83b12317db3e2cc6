"""Collects the text and the attachments from the MIME parts of a mail."""

import binascii
import email
import io
import mimetypes
import quopri
import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from email.generator import BytesGenerator
from email.message import Message
from typing import NamedTuple

from mailwatch.parsing import containers
from mailwatch.parsing.charsets import decode_text
from mailwatch.parsing.headers import header_parameter, raw_header
from mailwatch.parsing.html_text import visible_text
from orchestrator.text.strings import fold

# These parts are only another form of a part next to them.
IGNORED_TYPES = {"application/applefile", "text/x-amp-html", "text/watch-html"}
FORWARDED_TYPES = {"message/rfc822", "message/global"}
# A multipart whose boundary is missing has no parts, so it is read as text.
TEXT_TYPES = ("text/plain", "text/html", "multipart/")
MAX_CONTAINERS = 50


class Attachment(NamedTuple):
    name: str
    content: bytes


class BodyReader:
    """Visits every part, since `iter_attachments` misses inline, signed and forwarded files."""

    def __init__(self, parse_mime: Callable[[bytes], Message]) -> None:
        self.texts: list[str] = []
        self.attachments: list[Attachment] = []
        self.has_encrypted_attachment = False
        self._parse_mime = parse_mime
        self._container_count = 0
        self._ids_used_in_html: set[str] = set()

    def read_root(self, root: Message) -> str:
        """Reads a whole mail, or all that a container holds."""
        html_parts = [part for part in root.walk() if part.get_content_type() == "text/html"]
        html = " ".join(_decode_text_part(part) for part in html_parts)
        self._ids_used_in_html.update(re.findall(r"cid:([^\s\"'<>)]+)", html))
        return self.read(root)

    def read(self, part: Message) -> str:
        """Returns the text of a part and its children, and adds to `texts` and `attachments`."""
        content_type = part.get_content_type()
        file_name = _file_name(part)
        children = _children(part)
        if content_type in FORWARDED_TYPES and children:
            return self._read_forwarded(part, children[0], file_name)
        if content_type in IGNORED_TYPES:
            return ""
        if content_type in containers.ENCRYPTED_TYPES:
            raise containers.EncryptedError
        if part.is_multipart():
            return self._read_multipart(content_type, children)
        if containers.is_tnef(content_type, file_name):
            return self._read_container(containers.open_tnef, part)
        if containers.is_smime(content_type, file_name, header_parameter(part, "content-type", "smime-type")):
            return self._read_container(containers.open_smime, part)

        is_attachment = raw_header(part, "content-disposition").lower().startswith("attachment")
        if content_type.startswith(TEXT_TYPES) and not file_name and not is_attachment:
            return self._read_text(part)
        if not self._is_embedded_image(part):
            extension = mimetypes.guess_extension(content_type) or ".bin"
            self._add_attachment(file_name, extension, _decode_payload(part))
        return ""

    def _read_multipart(self, content_type: str, children: list[Message]) -> str:
        if content_type == "multipart/signed":
            children = children[:1]  # The second part is the signature.
        texts = [self.read(child) for child in children]
        texts = [text for text in texts if text]
        # Outlook sends the same text both inside winmail.dat and beside it.
        has_tnef = any(containers.is_tnef(child.get_content_type(), _file_name(child)) for child in children)
        if content_type == "multipart/alternative" or has_tnef:
            texts = _distinct_alternatives(texts)
        return "\n\n".join(texts)

    def _read_container(self, open_container: Callable[[bytes], bytes], part: Message) -> str:
        self._container_count += 1
        if self._container_count > MAX_CONTAINERS:
            raise containers.ContainerError(f"It has more than {MAX_CONTAINERS} winmail.dat or S/MIME parts.")
        return self.read_root(self._parse_mime(open_container(_decode_payload(part))))

    def _read_text(self, part: Message) -> str:
        if part.get_content_type() == "text/html":
            text = visible_text(_decode_text_part(part))
        else:
            text = _decode_plain_text(part)
        if text.lstrip().startswith(containers.PGP_FIRST_LINE):
            raise containers.EncryptedError
        self.texts.append(text)
        return text.strip()

    def _read_forwarded(self, part: Message, forwarded: Message, file_name: str) -> str:
        """A forwarded mail becomes an attachment, and its own text and attachments count too."""
        buffer = io.BytesIO()
        with suppress(UnicodeError):  # Python cannot write back every malformed mail that it can read.
            BytesGenerator(buffer, mangle_from_=False, maxheaderlen=0).flatten(forwarded, linesep="\r\n")
        content = buffer.getvalue()

        # The standard forbids encoding a forwarded mail, but some senders do it.
        encoding = _transfer_encoding(part)
        if encoding in {"base64", "quoted-printable"}:
            content = _decode_base64(content) if encoding == "base64" else quopri.decodestring(content)
            forwarded = email.message_from_bytes(content)

        if file_name:
            file_name = file_name.removesuffix(".eml") + ".eml"
        self._add_attachment(file_name, ".eml", content)
        try:
            return self.read(forwarded)
        except containers.EncryptedError:
            # The script gets the forwarded mail as a file, and the rest of this mail can still be read.
            self.has_encrypted_attachment = True
            return ""

    def _is_embedded_image(self, part: Message) -> bool:
        """An image that the HTML shows, such as a logo in a signature, is not an attachment."""
        content_id = raw_header(part, "content-id").strip("<>")
        return part.get_content_type().startswith("image/") and content_id in self._ids_used_in_html

    def _add_attachment(self, file_name: str, default_extension: str, content: bytes) -> None:
        name = unicodedata.normalize("NFC", file_name.strip())
        if not name:
            name = f"attachment-{len(self.attachments) + 1}{default_extension}"
        self.attachments.append(Attachment(name, content))


def _children(part: Message) -> list[Message]:
    if not part.is_multipart():
        return []
    return [child for child in part.get_payload() if isinstance(child, Message)]


def _file_name(part: Message) -> str:
    file_name = header_parameter(part, "content-disposition", "filename")
    return file_name or header_parameter(part, "content-type", "name")


def _distinct_alternatives(alternatives: list[str]) -> list[str]:
    """Keeps each alternative in which more than a third of the words are new.

    Alternatives usually say the same, but the first one may only say "see the HTML version".
    """
    distinct: list[str] = []
    for text in alternatives:
        words = set(fold(text).split())
        known_words = set(fold(" ".join(distinct)).split())
        if len(words - known_words) > len(words) / 3:
            distinct.append(text)
    return distinct


def _decode_plain_text(part: Message) -> str:
    text = _decode_text_part(part)
    if header_parameter(part, "content-type", "format").lower() != "flowed":
        return text
    # In flowed text (RFC 3676), a line that ends in a space continues on the next line.
    # The exception is "-- ", which starts a signature.
    deletes_space = header_parameter(part, "content-type", "delsp").lower() == "yes"
    return re.sub(r"(?<!^--) \n", "" if deletes_space else " ", text, flags=re.MULTILINE)


def _decode_text_part(part: Message) -> str:
    content = _decode_payload(part)
    charset = header_parameter(part, "content-type", "charset") or _charset_in_meta_tag(content)
    return decode_text(content, charset).replace("\r\n", "\n").removeprefix("\ufeff")


def _charset_in_meta_tag(content: bytes) -> str:
    match = re.search(rb"<meta[^<>]{0,200}charset=[\"']?([\w-]+)", content[:4096], re.IGNORECASE)
    return match[1].decode() if match else ""


def _transfer_encoding(part: Message) -> str:
    return raw_header(part, "content-transfer-encoding").lower()


def _decode_payload(part: Message) -> bytes:
    encoding = _transfer_encoding(part)
    if encoding == "base64":
        return _decode_base64(str(part.get_payload()).encode(errors="ignore"))
    if encoding:
        # Python does not decode the payload if the header has a space after the encoding's name.
        part.replace_header("content-transfer-encoding", encoding)
    payload = part.get_payload(decode=True)
    return payload if isinstance(payload, bytes) else b""


def _decode_base64(content: bytes) -> bytes:
    """Decodes piece by piece, since some senders pad each line and Python stops at the first padding."""
    decoded = []
    for piece in re.sub(rb"[^A-Za-z0-9+/=]", b"", content).split(b"="):
        if len(piece) % 4 == 1:
            piece = piece[:-1]  # One character is less than a byte, and Python would raise.
        if piece:
            decoded.append(binascii.a2b_base64(piece + b"=="))
    return b"".join(decoded)
