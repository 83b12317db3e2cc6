"""Tells an edit that leads a connection to other records from one that only corrects a password or key."""

import json
import re
from typing import Protocol
from urllib.parse import parse_qsl, urlsplit

from orchestrator.vault.hashing import digest

# URL parameters and options with these names let the server in, and do not choose the records.
_CREDENTIAL_PARAMETER = re.compile(
    r".*(password|secret|token|signature)|(.*(api|app|access|auth|subscription)[_-]?)?key"
    r"|pass|pwd|sig|auth|ssl.*|connect_timeout",
    re.IGNORECASE,
)


class Account(Protocol):
    """The fields of a connection that say whose records it reads. A migration passes an earlier model."""

    connector: str
    url: str
    login: str
    options: dict[str, str]
    oauth_tenant: str
    oauth_client_id: str


def account_digest(connection: Account) -> str:
    """A digest of the address and the login. The options count too, because they may contain either."""
    url = urlsplit(connection.url)
    parameters = parse_qsl(url.query, keep_blank_values=True)
    query = sorted(pair for pair in parameters if not _CREDENTIAL_PARAMETER.fullmatch(pair[0]))
    address = [url.scheme, url.netloc.rpartition("@")[2], url.path.rstrip("/"), query]
    login = [url.username, connection.login, connection.oauth_tenant, connection.oauth_client_id]
    options = {name: value for name, value in connection.options.items() if not _CREDENTIAL_PARAMETER.fullmatch(name)}
    return digest(json.dumps([connection.connector, address, login, options], sort_keys=True))
