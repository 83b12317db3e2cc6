"""Computes the hashes by which a mail is recognized after the server has given it another UID.

The hashes are stored. If the way to compute them changed, known mail could start jobs again.
"""

import hashlib
from email.parser import BytesHeaderParser

from mailwatch.parsing.headers import MAX_HEADER_BYTES, raw_header

IDENTIFYING_HEADERS = ("message-id", "date", "from", "to", "subject")


def content_fingerprint(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def header_fingerprint(content: bytes) -> str:
    """Identifies mail that is older than the trigger, without the need to download all of it."""
    root = BytesHeaderParser().parsebytes(content[:MAX_HEADER_BYTES])
    values = [raw_header(root, name) for name in IDENTIFYING_HEADERS]
    return hashlib.sha256(repr(values).encode()).hexdigest()
