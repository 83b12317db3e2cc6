"""Fetches a page for a connection. Its credentials go to its own host and no other."""

import base64
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

import httpx
from django.utils import timezone

from orchestrator.outbound import http
from triggers.connector.contract import PollError

MAX_PAGE = 50 * 2**20
MAX_REDIRECTS = 5
LONGEST_PAGE = 120  # seconds, against a server that answers a byte at a time
LONGEST_WAIT = timedelta(days=1)


class Page(NamedTuple):
    url: httpx.URL
    content: bytes
    next_link: str
    is_empty: bool


class Web:
    def __init__(self, connection: Any, client: httpx.Client, home: str) -> None:
        self.connection, self.client, self.home = connection, client, httpx.URL(home)

    def _credentials(self, url: httpx.URL) -> dict[str, str]:
        connection, home = self.connection, self.home
        is_upgrade = (home.scheme, url.scheme, home.port, url.port) == ("http", "https", None, None)
        if url.host != home.host or not (is_upgrade or (url.scheme, url.port) == (home.scheme, home.port)):
            return {}
        if connection.auth == "basic":
            return {
                "Authorization": "Basic "
                + base64.b64encode(f"{connection.login}:{connection.password}".encode()).decode()
            }
        if connection.auth == "header":
            return {connection.header: connection.password.strip()}
        token = connection.access_token() if connection.auth == "oauth" else connection.password.strip()
        return {"Authorization": f"Bearer {token}"} if connection.auth != "none" else {}

    def get(self, url: httpx.URL) -> Page:
        for _ in range(MAX_REDIRECTS):
            self.client.cookies.clear()
            with self.client.stream("GET", url, headers=self._credentials(url)) as response:
                if not response.has_redirect_location:
                    self._check(response)
                    return Page(
                        url,
                        _content(response),
                        response.links.get("next", {}).get("url", ""),
                        response.status_code == httpx.codes.NO_CONTENT,
                    )
                url = url.join(response.headers["Location"])
        raise PollError(f"{url.host} redirects more than {MAX_REDIRECTS} times.")

    def _check(self, response: httpx.Response) -> None:
        if response.status_code == httpx.codes.UNAUTHORIZED:
            self.connection.forget_access_token()
        if response.status_code != httpx.codes.OK and response.status_code != httpx.codes.NO_CONTENT:
            message = f"{response.url.host} answers {response.status_code} {response.reason_phrase}."
            is_login = response.status_code == httpx.codes.UNAUTHORIZED and self.connection.auth == "basic"
            raise PollError(
                message, is_login=is_login, retry_after=_retry_after(response.headers.get("Retry-After", ""))
            )


def _content(response: httpx.Response) -> bytes:
    content, deadline = bytearray(), time.monotonic() + LONGEST_PAGE
    for part in response.iter_bytes():
        content += part
        if len(content) > MAX_PAGE or time.monotonic() > deadline:
            raise PollError(f"A page from {response.url.host} is over {MAX_PAGE // 2**20} MB or {LONGEST_PAGE} s.")
    return bytes(content)


def _retry_after(text: str) -> timedelta | None:
    try:
        wait = timedelta(seconds=int(text)) if text.isdecimal() else parsedate_to_datetime(text) - timezone.now()
    except (ValueError, TypeError, OverflowError):
        return None
    return min(wait, LONGEST_WAIT)


@contextmanager
def web(connection: Any, home: str) -> Iterator[Web]:
    try:
        with http.client() as client:
            yield Web(connection, client, home)
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeEncodeError) as error:
        # Some of the library's messages quote the header or address, which may be the secret.
        cause = str(error) if isinstance(error, httpx.NetworkError | httpx.RemoteProtocolError) else ""
        raise PollError(f"{connection.host} cannot be read: {cause or type(error).__name__}.") from None
