"""Whether a request comes from somebody who knows the secret. The body is checked as it was received."""

import base64
import hmac
import time
from collections.abc import Mapping

STANDARD_PREFIX = "whsec_"
TOLERANCE = 300  # seconds, against the replay of a recorded request


def standard_key(secret: str) -> bytes:
    """Raises ValueError."""
    encoded = secret.removeprefix(STANDARD_PREFIX).rstrip("=")
    return base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())


def is_genuine(scheme: str, secret: str, headers: Mapping[str, str], body: bytes) -> bool:
    if scheme == "github":
        return _same(
            headers.get("X-Hub-Signature-256", ""), "sha256=" + hmac.digest(secret.encode(), body, "sha256").hex()
        )
    if scheme == "standard":
        message_id, sent_at = headers.get("webhook-id", ""), headers.get("webhook-timestamp", "")
        if (
            not message_id
            or not sent_at.isdecimal()
            or len(sent_at) > 12
            or abs(time.time() - int(sent_at)) > TOLERANCE
        ):
            return False
        signed = f"{message_id}.{sent_at}.".encode("latin-1", "replace") + body
        expected = "v1," + base64.b64encode(hmac.digest(standard_key(secret), signed, "sha256")).decode()
        return any(_same(signature, expected) for signature in headers.get("webhook-signature", "").split())
    kind, _, token = headers.get("Authorization", "").partition(" ")
    return kind.lower() == "bearer" and _same(token.strip(), secret)
