"""Replaces secrets in text that is logged, stored or shown."""

import json
import re
from collections.abc import Iterable

from pydantic import JsonValue

MASK = "********"


class Masker:
    def __init__(self, secrets: Iterable[str | None], *, min_length: int = 1) -> None:
        spellings = {spelling for secret in secrets if secret for spelling in _spellings(secret)}
        encoded = [spelling.encode(errors="surrogatepass") for spelling in spellings if len(spelling) >= min_length]
        # The longest comes first, so that a secret that contains another one is masked whole.
        self._secrets = sorted(encoded, key=len, reverse=True)
        self._pattern = re.compile(b"|".join(map(re.escape, self._secrets)))

    def mask_bytes(self, content: bytes) -> bytes:
        return self._pattern.sub(MASK.encode(), content) if self._secrets else content

    def mask_text(self, text: str) -> str:
        return self.mask_bytes(text.encode(errors="surrogatepass")).decode(errors="surrogatepass")

    def mask_json(self, value: JsonValue) -> JsonValue:
        if isinstance(value, dict):
            return {key: self.mask_json(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.mask_json(item) for item in value]
        return self.mask_text(value) if isinstance(value, str) else value

    def safe_length(self, content: bytes) -> int:
        """How much of a stream can be masked now. The rest may be the start of a secret that the next bytes finish."""
        if not self._secrets:
            return len(content)
        candidates = range(max(0, len(content) - len(self._secrets[0])), len(content))
        cut = next((start for start in candidates if self._is_start_of_secret(content[start:])), len(content))
        for match in self._pattern.finditer(content):
            if match.start() < cut < match.end():
                return match.start()
        return cut

    def _is_start_of_secret(self, tail: bytes) -> bool:
        return any(secret != tail and secret.startswith(tail) for secret in self._secrets)


def mask(text: str, *secrets: str | None) -> str:
    """For another system's error message, which may quote a password."""
    return Masker(secrets).mask_text(text)


def _spellings(secret: str) -> set[str]:
    """As it is, as JSON and Python's repr() escape it, and with Windows line endings."""
    return {secret, json.dumps(secret)[1:-1], repr(secret)[1:-1], secret.replace("\n", "\r\n")}
