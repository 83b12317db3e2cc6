"""HTTP to addresses that a folder's editor has chosen."""

import ssl
from contextlib import suppress
from functools import cache
from ipaddress import IPv6Address, ip_address, ip_network
from typing import Any

import httpx

from orchestrator.outbound.errors import PollError

TIMEOUT = 30
# Where cloud providers hand a machine its own credentials: link-local, AWS and Google on IPv6, Alibaba, Azure.
METADATA = ("169.254.0.0/16", "fe80::/10", "fd00:ec2::/32", "fd20:ce::254", "100.100.100.200", "168.63.129.16")


def is_metadata(text: str) -> bool:
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        address = address.ipv4_mapped or address
    return any(address in ip_network(network) for network in METADATA)


def _watch(request: httpx.Request) -> None:
    """By the socket's peer, before anything is sent. A name could resolve otherwise the next time."""
    refusal = PollError(f"{request.url.host} is a link-local or cloud metadata address, which is never read.")
    with suppress(ValueError):  # Behind a proxy, only an address that is written out can be judged.
        if is_metadata(request.url.host):
            raise refusal

    def check(step: str, info: dict[str, Any]) -> None:
        if step.endswith("connect_tcp.complete") and is_metadata(info["return_value"].get_extra_info("server_addr")[0]):
            info["return_value"].close()
            raise refusal

    request.extensions["trace"] = check


@cache
def _trusted_authorities() -> ssl.SSLContext:
    """The machine's own, which have a company's authority in them."""
    return ssl.create_default_context()


def client() -> httpx.Client:
    return httpx.Client(timeout=TIMEOUT, verify=_trusted_authorities(), event_hooks={"request": [_watch]})
