"""Gets an OAuth2 access token, with client credentials or a refresh token."""

from dataclasses import dataclass
from http import HTTPStatus
from urllib.parse import urlsplit

import httpx

from orchestrator.outbound import http
from orchestrator.outbound.errors import PollError
from orchestrator.vault.masking import mask


@dataclass(frozen=True)
class Tokens:
    access_token: str
    refresh_token: str  # Empty if the provider did not send a new one.
    expires_in: float  # In seconds.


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
        cause = f"{answer.get('error', response.status_code)} {answer.get('error_description', '')}".strip()
        raise PollError(
            f"Login failed: {host} gave no token: {mask(cause, client_secret, refresh_token)[:300]}",
            # A provider that throttles or fails has said nothing about the credentials.
            is_login=response.status_code < HTTPStatus.TOO_MANY_REQUESTS,
        )
    return Tokens(answer["access_token"], answer.get("refresh_token") or "", float(answer.get("expires_in", 0)))
