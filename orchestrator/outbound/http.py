"""An HTTP client for URLs that editors enter, which refuses cloud metadata addresses."""

import ssl
from functools import cache
from ipaddress import IPv6Address, ip_address, ip_network
from typing import Any

import httpx

from orchestrator.outbound.errors import PollError

TIMEOUT = 30  # in seconds
# Cloud providers serve a machine's own credentials at these addresses. An editor must not read them.
METADATA_NETWORKS = (
    "169.254.0.0/16",  # link-local, IPv4
    "fe80::/10",  # link-local, IPv6
    "fd00:ec2::/32",  # AWS
    "fd20:ce::254",  # Google
    "100.100.100.200",  # Alibaba
    "168.63.129.16",  # Azure
)


def client() -> httpx.Client:
    return httpx.Client(timeout=TIMEOUT, verify=_system_ssl_context(), event_hooks={"request": [_refuse_metadata]})


def is_metadata_address(text: str) -> bool:
    """Raises ValueError if `text` is not an IP address."""
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        address = address.ipv4_mapped or address
    return any(address in ip_network(network) for network in METADATA_NETWORKS)


def _refuse_metadata(request: httpx.Request) -> None:
    """Checks the address that the socket has connected to, before anything is sent.

    Resolving the name in advance would not be safe, because the next lookup may give another address.
    """
    refusal = PollError(f"{request.url.host} is a link-local or cloud metadata address, which is never read.")
    # Behind a proxy, the socket connects to the proxy. Then only an IP address in the URL can be checked.
    try:
        if is_metadata_address(request.url.host):
            raise refusal
    except ValueError:
        pass  # The host is a name.

    def check_peer(event_name: str, info: dict[str, Any]) -> None:
        if not event_name.endswith("connect_tcp.complete"):
            return
        stream = info["return_value"]
        peer_address = stream.get_extra_info("server_addr")[0]
        if is_metadata_address(peer_address):
            stream.close()
            raise refusal

    request.extensions["trace"] = check_peer


@cache
def _system_ssl_context() -> ssl.SSLContext:
    """Trusts the machine's certificate authorities. Unlike httpx's own, they include a company's."""
    return ssl.create_default_context()
