"""The HTTP client refuses cloud metadata addresses.

The tests that make a request declare loopback a metadata network, and use only their own mock servers.
"""

import json
import socket

import pytest

from orchestrator.outbound import http
from orchestrator.outbound.errors import PollError
from tests.support.web import web_server
from tests.support.world import apply


@pytest.mark.parametrize("address", ["169.254.169.254", "::ffff:169.254.170.2", "fe80::1%eth0", "fd00:ec2::254"])
def test_metadata_addresses_are_recognized(address):
    assert http.is_metadata_address(address)


@pytest.mark.parametrize("address", ["127.0.0.1", "::1", "10.0.0.7", "fd12::7", "192.0.2.1"])
def test_a_private_or_public_address_is_not_a_metadata_address(address):
    assert not http.is_metadata_address(address)


@pytest.mark.parametrize("auth", ["none", "oauth"])
def test_nothing_is_sent_to_a_name_that_resolves_to_a_metadata_address(world, given, api, monkeypatch, auth):
    monkeypatch.setattr(http, "METADATA_NETWORKS", ["127.0.0.0/8"])
    with web_server(lambda request: []) as server:
        url = f"http://localhost:{server.server_port}/"
        connection = {
            "name": "c",
            "connector": "http",
            "url": url,
            "auth": auth,
            "objects": [{"name": "case", "path": "/"}],
        }
        if auth == "oauth":
            connection["oauth"] = {"token_url": url, "client_id": "id", "client_secret": "secret"}
        apply(json.dumps({"connections": [connection]}))
        given("connector: {connection: c, event: created}")
        world.tick(minutes=1)
    assert "localhost is a link-local or cloud metadata address" in api.get("/triggers/t")["last_error"]
    assert server.requests == []


def test_a_metadata_address_in_the_url_is_refused_before_connecting_to_a_proxy(monkeypatch):
    monkeypatch.setattr(http, "METADATA_NETWORKS", ["127.0.0.1"])
    with web_server(lambda request: []) as server, socket.create_server(("127.0.0.1", 0)) as proxy:
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "")
        with http.client() as client, pytest.raises(PollError, match="metadata address"):
            client.get(server.url)
        # No connection is waiting, so the URL was refused, and not the proxy's own address.
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()
    assert server.requests == []
