"""Gets an OAuth2 access token, with client credentials or a refresh token."""

from dataclasses import dataclass
from http import HTTPStatus
from urllib.parse import urlsplit

import httpx

from orchestrator.outbound import http
from orchestrator.outbound.errors import PollError
from orchestrator.vault.masking import mask

MAX_CAUSE_LENGTH = 300


@dataclass(frozen=True)
class Tokens:
    access_token: str
    refresh_token: str  # This is empty if the provider did not send a new one.
    expires_in: float  # in seconds


def request_tokens(url: str, client_id: str, client_secret: str, refresh_token: str, scope: str) -> Tokens:
    form = {
        "grant_type": "refresh_token" if refresh_token else "client_credentials",
        "client_id": client_id,
        "client_secret": client_secret,
        "refresh_token": refresh_token,
        "scope": scope,
    }
    host = urlsplit(url).hostname
    try:
        with http.client() as client:
            response = client.post(url, data={name: value for name, value in form.items() if value})
        answer = dict(response.json())
    except (httpx.HTTPError, httpx.InvalidURL, ValueError, TypeError) as error:
        raise PollError(f"Login failed: {host} gave no token ({type(error).__name__}).") from None
    if "access_token" not in answer:
        code = answer.get("error", response.status_code)
        description = answer.get("error_description", "")
        cause = mask(f"{code} {description}".strip(), client_secret, refresh_token)
        raise PollError(
            f"Login failed: {host} gave no token: {cause[:MAX_CAUSE_LENGTH]}",
            # A status of 429 or 5xx does not mean that the credentials are wrong.
            is_login=response.status_code < HTTPStatus.TOO_MANY_REQUESTS,
        )
    return Tokens(
        access_token=answer["access_token"],
        refresh_token=answer.get("refresh_token") or "",
        expires_in=float(answer.get("expires_in", 0)),
    )
