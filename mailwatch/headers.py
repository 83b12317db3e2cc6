"""Header values and charsets as mail really has them. Python's own header parser raises on some."""

import binascii
import codecs
import re
from datetime import UTC, datetime
from email.message import Message
from email.utils import getaddresses, parsedate_to_datetime, unquote
from itertools import groupby

import webencodings
from django.core.exceptions import ValidationError

from orchestrator.text.strings import decode

# What WHATWG means by these names is wider than Python's codec of the same name.
WIDER = {
    "gbk": "gb18030",
    "euc-kr": "cp949",
    "shift_jis": "cp932",
    "big5": "big5hkscs",
    "iso-2022-jp": "iso2022_jp_ext",
}
_WORD = r"=\?([^?\s*]+)(?:\*[^?]*)?\?([bBqQ])\?(.{0,2000}?)\?="
_ADDRESS = re.compile(r"[^\s<>,;:\"()]{1,200}@[^\s<>,;:\"()]{1,255}")
MAX_HEADER = 20_000


def text_of(content: bytes, label: str | None) -> str:
    if content.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE)):
        return content.decode("utf-16", "replace")
    label = (label or "").strip("\"' ").lower()
    try:
        if label and "ascii" not in label:
            known = webencodings.lookup(label)
            if known and known.name != "replacement":
                return str(
                    content.decode(WIDER[known.name], "replace")
                    if known.name in WIDER
                    else known.codec_info.decode(content, "replace")[0]
                )
            return content.decode(label, "replace")
    except (LookupError, ValueError):
        pass
    try:
        return decode(content)
    except ValidationError:
        return content.decode(errors="replace")


def raw_header(part: Message, name: str, charset: str | None = None) -> str:
    """Unfolded. Bytes that were sent unencoded are UTF-8, or else in `charset`."""
    value = next((value for key, value in part.raw_items() if key.lower() == name), "")
    content = re.sub(r"\r?\n", "", str(value)[:MAX_HEADER]).encode(errors="surrogateescape")
    try:
        return content.decode().strip()
    except UnicodeDecodeError:
        return text_of(content, None if charset == "utf-8" else charset).strip()


def with_sound_header(content: bytes) -> bytes:
    """One bad line would end the header for Python, and turn the rest of it into body."""
    head, *rest = re.split(rb"(\r?\n\r?\n)", content.removeprefix(codecs.BOM_UTF8), maxsplit=1)
    if not re.match(rb"From |[!-9;-~]+[ \t]*:", head):
        return content
    head = re.sub(rb"(?m)^([!-9;-~]+)[ \t]+:", rb"\1:", head)
    return b"".join([re.sub(rb"\n(?![ \t]|[!-9;-~]+:|$)", b"\n ", head), *rest])


def _word_bytes(kind: str, text: str) -> bytes:
    if kind.lower() == "q":
        return binascii.a2b_qp(text.encode(), header=True)
    try:
        return binascii.a2b_base64(text.encode() + b"==")
    except binascii.Error:
        return text.encode()


def decode_words(value: str) -> str:
    def decode_run(run: re.Match[str]) -> str:
        # The bytes are joined first, since a character may be split between two words.
        by_charset = groupby(re.findall(_WORD, run[0]), key=lambda word: word[0].lower())
        return "".join(
            text_of(b"".join(_word_bytes(*word[1:]) for word in words), label) for label, words in by_charset
        )

    return re.sub(rf"{_WORD}(?:\s*{_WORD})*", decode_run, value)


def parameter(part: Message, header: str, name: str) -> str:
    # Some senders leave out the semicolon, and some send RFC 2231's bytes without escaping them.
    value = re.sub(rf'^([^;"]*[^;\s])\s+(?={name}\*?=)', r"\1; ", raw_header(part, header), flags=re.IGNORECASE)
    holder = Message()
    holder[header] = value
    found = [each for key, each in holder.get_params([], header) if key.lower() == name]
    for each in found:
        if isinstance(each, tuple):  # RFC 2231, which wins over the plain form beside it
            text = unquote(each[2])
            is_escaped = all(ord(character) < 256 for character in text) and value.isascii()
            return text_of(text.encode("latin-1"), each[0]) if is_escaped else text
    return decode_words(found[0]) if found else ""


def addresses(value: str) -> list[str]:
    value = value if "@" in value else decode_words(value)
    found = [address for _, address in getaddresses([value]) if "@" in address]
    # The one in angle brackets, since a display name can be made to look like an address.
    return found or _ADDRESS.findall(" ".join(re.findall("<([^<>]*)>", value)[-1:]) or value)


def moment(value: str) -> datetime | None:
    try:
        parsed = parsedate_to_datetime(value.rpartition(";")[2].strip())
    except (ValueError, TypeError, OverflowError):
        return None
    return parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)
