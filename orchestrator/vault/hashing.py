"""The hash under which tokens, keys and settings are stored or compared."""

import hashlib


def digest(text: str) -> str:
    """SHA-256 in hexadecimal. It is not for passwords. A token has 256 random bits, so it needs no slow hash."""
    return hashlib.sha256(text.encode()).hexdigest()
