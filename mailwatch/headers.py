"""Header values and charsets as mail really has them. Python's own header parser raises on some."""

import binascii
import re
from datetime import UTC, datetime
from email.message import Message
from email.utils import getaddresses, parsedate_to_datetime
from itertools import groupby

import webencodings
from django.core.exceptions import ValidationError

from orchestrator.text import decode

# What WHATWG means by these names is wider than Python's codec of the same name.
WIDER = {
    "gbk": "gb18030",
    "euc-kr": "cp949",
    "shift_jis": "cp932",
    "big5": "big5hkscs",
    "iso-2022-jp": "iso2022_jp_ext",
}
_WORD = r"=\?([^?\s*]+)(?:\*[^?]*)?\?([bBqQ])\?([^?]*)\?="
_ADDRESS = re.compile(r"[^\s<>,;:\"()]{1,200}@[^\s<>,;:\"()]{1,255}")
MAX_HEADER = 20_000


def text_of(content: bytes, label: str | None) -> str:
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


def raw_header(part: Message, name: str) -> str:
    """Unfolded, with bytes that were sent unencoded read as text."""
    value = next((value for key, value in part.raw_items() if key.lower() == name), "")
    content = re.sub(r"\r?\n", "", str(value)[:MAX_HEADER]).encode(errors="surrogateescape")
    return (content.decode() if content.isascii() else text_of(content, None)).strip()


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
    holder = Message()
    holder[header] = raw_header(part, header)
    value = holder.get_param(name, "", header)
    if isinstance(value, tuple):  # RFC 2231, with each byte as one character
        return text_of(value[2].encode("raw-unicode-escape"), value[0])
    return decode_words(value)


def addresses(value: str) -> list[str]:
    found = [address for _, address in getaddresses([value]) if "@" in address]
    # The one in angle brackets, since a display name can be made to look like an address.
    return found or _ADDRESS.findall(" ".join(re.findall("<([^<>]*)>", value)[-1:]) or value)


def moment(value: str) -> datetime | None:
    try:
        parsed = parsedate_to_datetime(value.rpartition(";")[2].strip())
    except (ValueError, TypeError, OverflowError):
        return None
    return parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)
