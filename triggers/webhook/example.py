"""Writes a shell command that calls a webhook. It takes the secret from the variable SECRET."""

import shlex

from triggers.webhook.models import Scheme
from triggers.webhook.signatures import STANDARD_PREFIX

BODY = "{}"
DELIVERY_ID = "example-1"
NOW = "NOW=$(date +%s)"


def curl_command(scheme: str, url: str) -> str:
    preparations, headers = _authentication(scheme)
    options = [f'-H "{header}"' for header in (*headers, f"Idempotency-Key: {DELIVERY_ID}")]
    curl = ["curl", shlex.quote(url), *options, '-H "Content-Type: application/json"', f"-d '{BODY}'"]
    return "\n".join([*preparations, " ".join(curl)])


def _authentication(scheme: str) -> tuple[list[str], list[str]]:
    """Returns the lines that compute the signature, and the headers that carry it."""
    if scheme == Scheme.GITHUB:
        return [_sign(BODY)], ["X-Hub-Signature-256: sha256=$SIGNATURE"]
    if scheme == Scheme.STRIPE:
        return [NOW, _sign(f"$NOW.{BODY}")], ["Stripe-Signature: t=$NOW,v1=$SIGNATURE"]
    if scheme == Scheme.SLACK:
        headers = ["X-Slack-Request-Timestamp: $NOW", "X-Slack-Signature: v0=$SIGNATURE"]
        return [NOW, _sign(f"v0:$NOW:{BODY}")], headers
    if scheme == Scheme.STANDARD:
        key = f'KEY=$(printf %s "${{SECRET#{STANDARD_PREFIX}}}" | base64 -d | od -An -v -tx1 | tr -d " \\n")'
        digest = 'openssl dgst -sha256 -mac HMAC -macopt "hexkey:$KEY" -binary'
        signature = f'SIGNATURE=$(printf %s "{DELIVERY_ID}.$NOW.{BODY}" | {digest} | base64)'
        headers = [f"webhook-id: {DELIVERY_ID}", "webhook-timestamp: $NOW", "webhook-signature: v1,$SIGNATURE"]
        return [NOW, key, signature], headers
    return [], ["Authorization: Bearer $SECRET"]


def _sign(content: str) -> str:
    return f'SIGNATURE=$(printf %s "{content}" | openssl dgst -sha256 -hmac "$SECRET" -r | cut -d " " -f 1)'
