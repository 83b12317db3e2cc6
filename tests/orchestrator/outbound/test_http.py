import json

import pytest

from orchestrator.outbound import http
from orchestrator.outbound.errors import PollError
from tests.support.web import web_server
from tests.support.world import apply


@pytest.mark.parametrize("address", ["169.254.169.254", "::ffff:169.254.170.2", "fe80::1%eth0", "fd00:ec2::254"])
def test_metadata_addresses_are_known(address):
    assert http.is_metadata(address)


@pytest.mark.parametrize("address", ["127.0.0.1", "::1", "10.0.0.7", "fd12::7", "192.0.2.1"])
def test_a_companys_own_network_is_not_among_them(address):
    assert not http.is_metadata(address)


@pytest.mark.parametrize("auth", ["none", "oauth"])
def test_nothing_is_sent_to_a_name_that_resolves_to_one(world, given, api, monkeypatch, auth):
    monkeypatch.setattr(http, "METADATA", ["127.0.0.0/8"])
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


def test_nothing_is_sent_to_one_through_a_proxy(monkeypatch):
    monkeypatch.setattr(http, "METADATA", ["127.0.0.2"])
    with web_server(lambda request: []) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        with http.client() as client, pytest.raises(PollError, match="metadata address"):
            client.get("http://127.0.0.2:1/")
    assert proxy.requests == []
