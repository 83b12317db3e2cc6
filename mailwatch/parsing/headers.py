"""Reads header values, including malformed ones on which Python's own header parser raises."""

import binascii
import codecs
import re
from datetime import UTC, datetime
from email.message import Message
from email.utils import getaddresses, parsedate_to_datetime, unquote
from itertools import groupby

from mailwatch.parsing.charsets import decode_text

MAX_VALUE_LENGTH = 20_000
# Python's parser keeps every line of the body in memory, even when it is asked only for the
# headers. So it is given only the start of the mail.
MAX_HEADER_BYTES = 2**18

# An encoded word of RFC 2047: =?charset?encoding?text?=
_ENCODED_WORD = r"=\?([^?\s*]+)(?:\*[^?]*)?\?([bBqQ])\?(.{0,2000}?)\?="
_ADDRESS = re.compile(r"[^\s<>,;:\"()]{1,200}@[^\s<>,;:\"()]{1,255}")


def repair_headers(content: bytes) -> bytes:
    """Fixes malformed header lines. Python would treat the first one as the start of the body."""
    without_bom = content.removeprefix(codecs.BOM_UTF8)
    headers, *rest = re.split(rb"(\r?\n\r?\n)", without_bom, maxsplit=1)
    starts_with_header = re.match(rb"From |[!-9;-~]+[ \t]*:", headers)
    if not starts_with_header:
        return content
    # Remove any space between a name and its colon.
    headers = re.sub(rb"(?m)^([!-9;-~]+)[ \t]+:", rb"\1:", headers)
    # Indent a line that has no name, so that it continues the header above it.
    headers = re.sub(rb"\n(?![ \t]|[!-9;-~]+:|$)", b"\n ", headers)
    return b"".join([headers, *rest])


def raw_header(part: Message, name: str, charset: str | None = None) -> str:
    """Returns the first header with this lower-case name as one line, or an empty string.

    Encoded words stay encoded. Other bytes are read as UTF-8, or in `charset` if that fails.
    """
    value = next((value for key, value in part.raw_items() if key.lower() == name), "")
    one_line = re.sub(r"\r?\n", "", str(value)[:MAX_VALUE_LENGTH])
    content = one_line.encode(errors="surrogateescape")
    try:
        return content.decode().strip()
    except UnicodeDecodeError:
        fallback_charset = None if charset == "utf-8" else charset
        return decode_text(content, fallback_charset).strip()


def decode_words(value: str) -> str:
    """Decodes the encoded words in a header value, such as `=?utf-8?q?Gr=C3=B6=C3=9Fe?=`."""
    return re.sub(rf"{_ENCODED_WORD}(?:\s*{_ENCODED_WORD})*", _decode_adjacent_words, value)


def _decode_adjacent_words(match: re.Match[str]) -> str:
    words = re.findall(_ENCODED_WORD, match[0])
    texts = []
    for charset, same_charset in groupby(words, key=lambda word: word[0].lower()):
        # The bytes are joined first, since a character may be split between two words.
        content = b"".join(_word_to_bytes(encoding, text) for _, encoding, text in same_charset)
        texts.append(decode_text(content, charset))
    return "".join(texts)


def _word_to_bytes(encoding: str, text: str) -> bytes:
    if encoding.lower() == "q":
        return binascii.a2b_qp(text.encode(), header=True)
    try:
        return binascii.a2b_base64(text.encode() + b"==")  # Some senders leave out the padding.
    except binascii.Error:
        return text.encode()


def header_parameter(part: Message, header: str, name: str) -> str:
    """Returns a decoded parameter, such as the `filename` of Content-Disposition."""
    # Some senders leave out the semicolon before the parameter.
    missing_semicolon = rf'^([^;"]*[^;\s])\s+(?={name}\*?=)'
    header_value = re.sub(missing_semicolon, r"\1; ", raw_header(part, header), flags=re.IGNORECASE)
    repaired = Message()
    repaired[header] = header_value
    values = [value for key, value in repaired.get_params([], header) if key.lower() == name]
    for value in values:
        # A tuple is the RFC 2231 form, `name*=`. It wins if the plain form is there as well.
        if isinstance(value, tuple):
            charset, _language, quoted_text = value
            text = unquote(quoted_text)
            # Some senders do not escape the bytes. Then `raw_header` has already decoded them.
            is_escaped = header_value.isascii() and all(ord(character) < 256 for character in text)
            return decode_text(text.encode("latin-1"), charset) if is_escaped else text
    return decode_words(values[0]) if values else ""


def parse_addresses(value: str) -> list[str]:
    if "@" not in value:  # Some senders encode the whole header, and not only the display name.
        value = decode_words(value)
    addresses = [address for _, address in getaddresses([value]) if "@" in address]
    if addresses:
        return addresses
    # Prefer the last text in angle brackets, since a display name can be made to look like an address.
    in_brackets = re.findall("<([^<>]*)>", value)
    if in_brackets and in_brackets[-1]:
        return _ADDRESS.findall(in_brackets[-1])
    return _ADDRESS.findall(value)


def parse_date(value: str) -> datetime | None:
    """Reads a Date header, or a Received header, which has the date after its last semicolon."""
    try:
        parsed = parsedate_to_datetime(value.rpartition(";")[2].strip())
    except (ValueError, TypeError, OverflowError):
        return None
    return parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)
