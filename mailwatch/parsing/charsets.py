"""Decodes text whose charset label may be missing, unknown or wrong."""

import codecs

import webencodings
from django.core.exceptions import ValidationError

from orchestrator.text.strings import decode

# Mail programs use these names as the WHATWG standard defines them. Python's codec of the same
# name lacks some of those characters, so a codec that has them is used.
WIDER_CODECS = {
    "gbk": "gb18030",
    "euc-kr": "cp949",
    "shift_jis": "cp932",
    "big5": "big5hkscs",
    "iso-2022-jp": "iso2022_jp_ext",
}


def decode_text(content: bytes, charset: str | None) -> str:
    """Bytes that cannot be decoded become replacement characters."""
    if content.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE)):
        return content.decode("utf-16", "replace")
    charset = (charset or "").strip("\"' ").lower()
    # Text that is labelled as ASCII often is not, so that label counts as no label.
    if charset and "ascii" not in charset:
        try:
            return _decode_as(content, charset)
        except (LookupError, ValueError):
            pass  # The charset is unknown, so it is guessed below.
    try:
        return decode(content)
    except ValidationError:
        return content.decode(errors="replace")


def _decode_as(content: bytes, charset: str) -> str:
    encoding = webencodings.lookup(charset)
    # WHATWG maps a few old charsets to "replacement", which would discard the text.
    if encoding is None or encoding.name == "replacement":
        return content.decode(charset, "replace")
    if encoding.name in WIDER_CODECS:
        return content.decode(WIDER_CODECS[encoding.name], "replace")
    text, _length = encoding.codec_info.decode(content, "replace")
    return str(text)
