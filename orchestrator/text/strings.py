"""Decodes, checks and compares text that comes from users."""

import codecs
import re
import unicodedata
from fnmatch import fnmatchcase
from typing import Any

import charset_normalizer
from django.conf import settings
from django.core.exceptions import ValidationError

# PostgreSQL refuses a NUL character, and UTF-8 cannot encode half of a surrogate pair.
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_INVISIBLE = re.compile("[\u00ad\u200b-\u200d\u2060\ufeff]")


def decode(content: bytes, encoding: str = "") -> str:
    """Decodes a file as UTF-8, UTF-16 or one named code page.

    If charset_normalizer may choose among all code pages, it reads Danish as Czech.
    """
    encoding = encoding or settings.SPREADSHEET_ENCODING
    try:
        candidates = ["utf_8", "utf_16", codecs.lookup(encoding).name]
    except LookupError:
        raise ValidationError(f"{encoding!r} is not a known encoding.") from None
    # With its default threshold, the library rejects a table of codes and numbers as noise.
    matches = charset_normalizer.from_bytes(
        content, cp_isolation=candidates, threshold=100.0, preemptive_behaviour=False
    )
    if not matches:
        raise ValidationError(f"The file is not text in UTF-8, UTF-16 or {encoding}.")
    # The library's own favourite can be the code page, even for valid UTF-8 with a few Chinese words.
    best = max(matches, key=lambda match: any(name.startswith("utf") for name in match.could_be_from_charset))
    return str(best).removeprefix("\ufeff")


def check_storable(text: str) -> None:
    if _UNSTORABLE.search(text):
        raise ValidationError("Text cannot contain a NUL character or half of a surrogate pair.")


def make_storable(data: Any) -> Any:
    """Replaces the characters that PostgreSQL refuses with U+FFFD, in text or in JSON data.

    Use it for data that must be stored even if it is damaged, such as a mail.
    """
    if isinstance(data, str):
        return _UNSTORABLE.sub("\ufffd", data)
    if isinstance(data, dict):
        return {make_storable(key): make_storable(value) for key, value in data.items()}
    if isinstance(data, list):
        return [make_storable(value) for value in data]
    return data


def fold(text: str) -> str:
    """Normalizes case, Unicode form, white space and invisible characters, for a comparison."""
    normalized = unicodedata.normalize("NFKC", text).casefold()
    visible = _INVISIBLE.sub("", normalized)
    return " ".join(visible.split())


def matches_pattern(name: str, mask: str) -> bool:
    """Matches a name against a wildcard pattern.

    Only * and ? are wildcards, because file names often contain brackets.
    """
    return fnmatchcase(fold(name), fold(mask).replace("[", "[[]"))
