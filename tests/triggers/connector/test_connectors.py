"""What all connectors share: polls, triggers, and the interface for other packages."""

import re
from pathlib import Path
from unittest.mock import patch

import pytest
from django.core.exceptions import ValidationError

from orchestrator.api.openapi import request_body
from orchestrator.editing import registry
from queues.models import Item
from tests.support.web import web_server
from tests.support.world import apply, events, outcomes
from triggers.connector import contract
from triggers.connector.connectors.http import Http

MANUAL_PAGE = Path(__file__).parents[3] / "docs" / "connectors.md"


def test_ten_triggers_share_one_poll_and_a_paused_one_misses_nothing(connect, poll, paged_api, given, api):
    connect(["created"], **paged_api.connection_fields())
    names = [f"t{number}" for number in range(9)]
    for name in names:
        given("connector: {connection: c, event: created}", name=name)
    poll()
    api.post("/triggers/t0/disable")
    paged_api.ids.append(6)
    paged_api.requests.clear()
    poll()
    assert len(paged_api.requests) == 3  # One for each page.
    api.post("/triggers/t0/enable")
    assert [outcomes(name) for name in names] == [["started"]] * 9


def test_a_record_goes_into_a_queue(connect, poll, paged_api):
    connect([], **paged_api.connection_fields())
    apply("queues: [{name: q}]")
    apply("triggers: [{name: t, to_queue: q, connector: {connection: c, event: created}}]")
    poll()
    paged_api.ids.append(6)
    poll()
    assert Item.objects.get().data["record"] == {"id": 6}


def test_an_edit_during_a_poll_is_kept_and_its_new_interval_applies(connect, poll, paged_api, api):
    connect(["created"], **paged_api.connection_fields())
    real_read = Http.read

    def edit_and_read(self, *args):
        apply("connections: [{name: c, poll_every: 1h}]\ntriggers: [{name: created, priority: high}]")
        return real_read(self, *args)

    with patch.object(Http, "read", edit_and_read):
        poll()
    poll()  # The edit has asked for this poll.
    paged_api.ids.append(6)
    assert poll(minutes=59) == []
    assert poll() == ["created 6"]
    assert api.get("/triggers/created")["priority"] == "high"


def test_the_form_refuses_an_interval_under_a_minute(admin_client):
    response = admin_client.post("/admin/triggers/connection/add/", {"name": "c", "poll_every": "30s"})
    assert "It must be at least 1m." in response.text


def test_a_test_job_gets_a_recent_record_that_matches_the_conditions(connect, poll, paged_api, given, api):
    connect([], **paged_api.connection_fields())
    robot = given("connector: {connection: c, event: created, where: [{field: id, value: 3}]}")
    poll()
    [event] = robot.claim(api.post("/triggers/t/test")["id"])["events"]
    assert event["data"]["record"] == {"id": 3}
    assert event["data"]["object"] == "item"


def install_example_connector(directory):
    """Writes the manual's example and its entry point into a directory, as pip would install them."""
    section = MANUAL_PAGE.read_text().partition("## Writing a connector")[2]
    code = re.search(r"```python\n(.*?)```", section, re.DOTALL)[1]
    (directory / "helpdesk_connector.py").write_text(code)

    group, toml_line = re.search(r'\[project.entry-points."(.*)"\]\n(.*)', section).groups()
    entry_point = toml_line.replace('"', "")
    dist_info = directory / "helpdesk_connector-1.dist-info"
    dist_info.mkdir()
    (dist_info / "METADATA").write_text("Name: helpdesk-connector\nVersion: 1\n")
    (dist_info / "entry_points.txt").write_text(f"[{group}]\n{entry_point}\n")


def test_the_connector_in_the_manual_works_as_a_separate_package(connect, poll, tmp_path, monkeypatch, admin_client):
    install_example_connector(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    # This bypasses the cache, which was filled before the package existed.
    monkeypatch.setattr(contract, "installed", contract.installed.__wrapped__)
    tickets = [{"id": 1, "state": "open"}]
    with web_server(lambda _: tickets) as helpdesk:
        connect(["ticket closed"], connector="helpdesk", url=helpdesk.url, password="key")
        poll()
        tickets[0]["state"] = "closed"
        poll()
    assert outcomes("ticket closed") == ["started"]
    assert "Our help desk" in admin_client.get("/admin/triggers/connection/add/").text


def test_a_trigger_can_have_several_events(connect, poll, shop, given, api):
    connect([], **shop.fields())
    given("connector: {connection: c, event: [Created, updated]}")
    given("connector: {connection: c, event: created}", name="one")
    poll()
    shop.execute("UPDATE orders SET total = 11 WHERE id = 1; DELETE FROM orders WHERE id = 2")
    shop.add(5)
    poll()
    assert [(event.data["event"], event.data["id"]) for event in events()] == [("updated", "1"), ("created", "5")]
    assert api.get("/triggers/t")["connector"]["event"] == ["created", "updated"]
    assert api.get("/triggers/one")["connector"]["event"] == "created"
    with pytest.raises(ValidationError, match="'changed' is not one of"):
        given("connector: {connection: c, event: [created, changed]}")


def test_the_api_describes_the_event_as_one_name_or_a_list():
    body = request_body(registry.get_list("triggers"))["requestBody"]["content"]["application/json"]["schema"]
    event = body["properties"]["connector"]["properties"]["event"]
    assert (event["type"], event["items"]) == (["string", "array"], {"type": "string"})
