"""Users' text, on its way into the database."""

import codecs
import re
import unicodedata
from fnmatch import fnmatchcase
from typing import Any

import charset_normalizer
from django.conf import settings
from django.core.exceptions import ValidationError

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_INVISIBLE = re.compile("[\u00ad\u200b-\u200d\u2060\ufeff]")


def decode(content: bytes, encoding: str = "") -> str:
    """UTF-8, UTF-16 or one code page. Left to guess among all code pages, the library reads Danish as Czech."""
    encoding = encoding or settings.SPREADSHEET_ENCODING
    try:
        candidates = ["utf_8", "utf_16", codecs.lookup(encoding).name]
    except LookupError:
        raise ValidationError(f"{encoding!r} is not a known encoding.") from None
    # No threshold: a table of codes and numbers is not chaos.
    best = charset_normalizer.from_bytes(content, cp_isolation=candidates, threshold=100.0).best()
    if best is None:
        raise ValidationError(f"The file is not text in UTF-8, UTF-16 or {encoding}.")
    return str(best).removeprefix("\ufeff")


def check_storable(text: str) -> None:
    if _UNSTORABLE.search(text):
        raise ValidationError("Text cannot contain a NUL character or half of a surrogate pair.")


def make_storable(data: Any) -> Any:
    """For what must be kept whatever it holds: characters that PostgreSQL refuses become U+FFFD."""
    if isinstance(data, str):
        return _UNSTORABLE.sub("\ufffd", data)
    if isinstance(data, dict):
        return {make_storable(key): make_storable(value) for key, value in data.items()}
    if isinstance(data, list):
        return [make_storable(value) for value in data]
    return data


def fold(text: str) -> str:
    """For comparing without regard to case, Unicode form, white space and characters that do not show."""
    return " ".join(_INVISIBLE.sub("", unicodedata.normalize("NFKC", text).casefold()).split())


def matches_mask(name: str, mask: str) -> bool:
    """Only * and ? are special, so that a name may have brackets."""
    return fnmatchcase(fold(name), fold(mask).replace("[", "[[]"))
