"""Checks that a request comes from a sender who knows the secret.

A signature is checked against the exact bytes of the body, before they are parsed.
"""

import base64
import hmac
import time
from collections.abc import Mapping

STANDARD_PREFIX = "whsec_"
# A signed timestamp may differ this many seconds from now. This stops a recorded request from being sent later.
MAX_TIMESTAMP_DIFFERENCE = 300
MAX_TIMESTAMP_DIGITS = 12
SCHEMES_BY_HEADER = {
    "webhook-signature": "standard",
    "svix-signature": "standard",
    "X-Hub-Signature-256": "github",
    "Stripe-Signature": "stripe",
    "X-Slack-Signature": "slack",
}


def is_authentic(scheme: str, secret: str, headers: Mapping[str, str], body: bytes) -> bool:
    if scheme == "github":
        return _has_github_signature(secret, headers, body)
    if scheme == "standard":
        return _has_standard_signature(secret, headers, body)
    if scheme == "stripe":
        return _has_stripe_signature(secret, headers, body)
    if scheme == "slack":
        return _has_slack_signature(secret, headers, body)
    return _has_bearer_token(secret, headers)


def explain_refusal(scheme: str, headers: Mapping[str, str]) -> str:
    explanation = f"The secret or signature is wrong. The scheme is {scheme}."
    signed_for = [other for header, other in SCHEMES_BY_HEADER.items() if header in headers]
    if signed_for and scheme not in signed_for:
        explanation += f" The request is signed for the scheme {signed_for[0]}."
    return explanation


def is_standard_secret(secret: str) -> bool:
    """Whether the secret can be used with the Standard Webhooks scheme."""
    try:
        return bool(_decode_standard_secret(secret))
    except ValueError:
        return False


def _has_bearer_token(secret: str, headers: Mapping[str, str]) -> bool:
    auth_scheme, _, token = headers.get("Authorization", "").partition(" ")
    return auth_scheme.lower() == "bearer" and _constant_time_equal(token.strip(), secret)


def _has_github_signature(secret: str, headers: Mapping[str, str], body: bytes) -> bool:
    expected = "sha256=" + hmac.digest(secret.encode(), body, "sha256").hex()
    return _constant_time_equal(headers.get("X-Hub-Signature-256", ""), expected)


def _has_standard_signature(secret: str, headers: Mapping[str, str], body: bytes) -> bool:
    # Svix signs in the same way, under its own names for the headers.
    prefix = "webhook" if "webhook-id" in headers else "svix"
    message_id = headers.get(f"{prefix}-id", "")
    timestamp = headers.get(f"{prefix}-timestamp", "")
    if not message_id or not _is_recent(timestamp):
        return False
    signed_content = f"{message_id}.{timestamp}.".encode("latin-1", "replace") + body
    digest = hmac.digest(_decode_standard_secret(secret), signed_content, "sha256")
    expected = "v1," + base64.b64encode(digest).decode()
    # A sender that is changing its secret signs with both the old and the new one.
    signatures = headers.get(f"{prefix}-signature", "").split()
    return any(_constant_time_equal(signature, expected) for signature in signatures)


def _has_stripe_signature(secret: str, headers: Mapping[str, str], body: bytes) -> bool:
    entries = [entry.strip() for entry in headers.get("Stripe-Signature", "").split(",")]
    timestamp = next((entry.removeprefix("t=") for entry in entries if entry.startswith("t=")), "")
    if not _is_recent(timestamp):
        return False
    # Stripe's secret looks like that of Standard Webhooks, but is used as it is, with its prefix.
    expected = "v1=" + hmac.digest(secret.encode(), f"{timestamp}.".encode() + body, "sha256").hex()
    return any(_constant_time_equal(entry, expected) for entry in entries)


def _has_slack_signature(secret: str, headers: Mapping[str, str], body: bytes) -> bool:
    timestamp = headers.get("X-Slack-Request-Timestamp", "")
    if not _is_recent(timestamp):
        return False
    expected = "v0=" + hmac.digest(secret.encode(), f"v0:{timestamp}:".encode() + body, "sha256").hex()
    return _constant_time_equal(headers.get("X-Slack-Signature", ""), expected)


def _is_recent(timestamp: str) -> bool:
    if not timestamp.isdecimal() or len(timestamp) > MAX_TIMESTAMP_DIGITS:
        return False
    return abs(time.time() - int(timestamp)) <= MAX_TIMESTAMP_DIFFERENCE


def _decode_standard_secret(secret: str) -> bytes:
    """Raises ValueError if the secret is not base64. The prefix and the padding are optional."""
    encoded = secret.removeprefix(STANDARD_PREFIX).rstrip("=")
    padding = "=" * (-len(encoded) % 4)
    return base64.b64decode(encoded + padding, validate=True)


def _constant_time_equal(received: str, expected: str) -> bool:
    return hmac.compare_digest(received.encode(errors="replace"), expected.encode())
