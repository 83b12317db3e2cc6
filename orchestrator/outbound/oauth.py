"""Gets an OAuth2 access token, with client credentials or a refresh token."""

from dataclasses import dataclass
from http import HTTPStatus
from urllib.parse import quote_plus, urlsplit

import httpx

from orchestrator.outbound import http
from orchestrator.outbound.errors import PollError
from orchestrator.vault.masking import mask

MAX_CAUSE_LENGTH = 300
# In seconds. It applies if the provider does not say how long a token lasts.
DEFAULT_LIFETIME = 3600


@dataclass(frozen=True)
class Tokens:
    access_token: str
    refresh_token: str  # This is empty if the provider did not send a new one.
    expires_in: float  # in seconds


def request_tokens(
    url: str, client_id: str, client_secret: str, refresh_token: str, scope: str, *, is_trusted: bool
) -> Tokens:
    form = {
        "grant_type": "refresh_token" if refresh_token else "client_credentials",
        "client_id": client_id,
        "client_secret": client_secret,
        "refresh_token": refresh_token,
        "scope": scope,
    }
    host = urlsplit(url).hostname
    try:
        with http.client(is_trusted=is_trusted) as client:
            response = client.post(url, data=_without_empty(form))
            # RFC 6749 obliges a provider to accept only HTTP Basic, but the large ones document the form.
            if client_secret and _refuses_client(response):
                form |= {"client_id": "", "client_secret": ""}
                basic = (quote_plus(client_id), quote_plus(client_secret))
                second_response = client.post(url, data=_without_empty(form), auth=basic)
                # If both are refused, the first answer is more likely to name the real cause.
                if not _refuses_client(second_response):
                    response = second_response
        answer = dict(response.json())
        expires_in = float(answer.get("expires_in") or DEFAULT_LIFETIME)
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
        expires_in=expires_in,
    )


def _without_empty(form: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in form.items() if value}


def _refuses_client(response: httpx.Response) -> bool:
    if response.status_code == HTTPStatus.UNAUTHORIZED:
        return True
    return response.is_client_error and "invalid_client" in response.text
