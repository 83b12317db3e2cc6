"""An edit of a connection or its trigger loses nothing and floods nothing."""

import json
from unittest.mock import patch

import pytest

from tests.support.web import web_server
from tests.support.world import apply, events, outcomes, trigger
from triggers.connector.comparing import EditComparison
from triggers.connector.connectors.sql import Sql
from triggers.connector.contract import PollError
from triggers.engine import pauses

OPEN = "select id, total from orders where state = 'open'"


def test_what_the_old_query_finds_runs_with_the_new_columns(connect, poll, shop):
    connect(**shop.fields())
    poll()
    shop.add(5)
    shop.execute("UPDATE orders SET total = 11 WHERE id = 1; DELETE FROM orders WHERE id = 2")
    connect([], **shop.fields("select * from orders"))
    assert poll() + poll() == ["created 5", "updated 1", "deleted 2"]
    assert events("created")[0].data["record"] == {"id": 5, "total": 10, "state": "open"}


@pytest.mark.parametrize(("action", "outcome"), [("retry", "started"), ("dismiss", "skipped")])
def test_what_only_the_new_query_finds_waits_under_one_incident(connect, poll, shop, api, action, outcome):
    connect(**shop.fields(OPEN))
    poll()
    shop.add(5)
    connect([], **shop.fields())
    assert poll() == ["created 5", "(created 3)", "(created 4)"]
    [incident_id] = {event.incident_id for event in events("created")[1:]}
    api.post(f"/incidents/{incident_id}/{action}")
    poll()
    assert outcomes("created") == ["started", outcome, outcome]


def test_a_narrower_query_deletes_nothing_and_undoing_it_creates_nothing(connect, poll, shop):
    connect(**shop.fields())
    poll()
    connect([], **shop.fields(OPEN))
    assert poll() == []
    connect([], **shop.fields())
    assert poll() == []


def test_another_id_field_makes_no_record_new(connect, poll, shop):
    query = "select id, 'no' || id as number from orders"
    connect(**shop.fields(query))
    poll()
    shop.add(5)
    connect([], **shop.fields(query, id_field="number"))
    assert poll() + poll() == ["created 5"]


def test_a_broken_edit_in_between_loses_nothing(connect, poll, shop):
    connect(**shop.fields())
    poll()
    connect([], **shop.fields("select * from mistyped"))
    shop.add(5)
    assert poll() == []
    connect([], **shop.fields("select * from orders"))
    assert poll() == ["created 5"]


def test_a_change_between_the_old_and_the_new_read_is_set_aside(connect, poll, shop):
    connect(**shop.fields())
    poll()
    connect([], **shop.fields("select * from orders"))
    real_read = Sql.read

    def read_and_change(self, *args):
        yield from real_read(self, *args)
        shop.execute("UPDATE orders SET total = 11 WHERE id = 1; DELETE FROM orders WHERE id = 2")

    with patch.object(Sql, "read", read_and_change):
        assert poll() == ["(updated 1)", "(deleted 2)"]


def test_a_crash_during_the_poll_after_an_edit_floods_nothing(world, connect, poll, shop, monkeypatch):
    world.expects_errors = True
    monkeypatch.setattr("triggers.connector.comparing.BATCH_SIZE", 3)
    connect(**shop.fields(OPEN))
    poll()
    connect([], **shop.fields("select * from orders"))
    real_store = EditComparison.store

    def store_only_the_first_batch(self, ids, newer):
        assert "1" in ids
        real_store(self, ids, newer)

    with patch.object(EditComparison, "store", store_only_the_first_batch):
        assert poll() == ["(created 3)"]
    assert poll() == ["(created 4)"]


@pytest.mark.parametrize("edit", ["url", "login"])
def test_a_replaced_address_or_login_is_never_used_again(connect, poll, paged_api, edit):
    connect(**paged_api.connection_fields(), auth="basic", login="old", password="p")
    poll()
    paged_api.ids = [2, 3, 4, 5, 6]
    paged_api.requests.clear()
    connect([], **{"url": {"url": f"{paged_api.url}/v2"}, "login": {"login": "new"}}[edit])
    assert poll() == ["(created 6)", "(deleted 1)"]
    first_pages = [request for request in paged_api.requests if not request.query]
    expected = {"url": ("/v2/items", "Basic b2xkOnA="), "login": ("/items", "Basic bmV3OnA=")}[edit]
    assert [(request.path, request.headers["Authorization"]) for request in first_pages] == [expected]


def test_another_system_with_the_same_ids_has_new_records(connect, poll):
    with web_server(lambda request: [{"id": 1, "system": request.path}]) as server:
        connect(["created"], connector="http", url=f"{server.url}/test", objects=[{"name": "o"}])
        poll()
        connect([], url=f"{server.url}/live")
        assert poll() == ["(created 1)"]


def test_the_backlog_runs_after_a_password_is_corrected(connect, poll, paged_api):
    connect(**paged_api.connection_fields(), auth="bearer", password="old")
    poll()
    paged_api.fault = (401, {}, {})
    paged_api.ids.append(6)
    assert poll() == []
    paged_api.fault = None
    connect([], password="new")
    assert poll() == ["created 6"]


@pytest.mark.parametrize(("option", "expected"), [("api_key", "created 6"), ("project", "(created 6)")])
def test_a_key_among_the_options_counts_as_a_password(connect, poll, paged_api, option, expected):
    connect(**paged_api.connection_fields(), options={option: "old"})
    poll()
    paged_api.ids.append(6)
    connect([], options={option: "new"})
    assert poll() == [expected]


def test_correcting_the_paging_runs_the_first_page_and_sets_the_others_aside(connect, poll, paged_api):
    connect(["created"], **paged_api.connection_fields(paging="none"))
    poll()
    paged_api.ids = [0, 1, 2, 3]
    connect([], **paged_api.connection_fields())
    assert poll() == ["created 0", "(created 3)"]


@pytest.mark.parametrize("mistake", [{"paging": "next_url", "next": "nxet"}, {"paging": "cursor", "parameter": "p"}])
def test_what_the_old_paging_reaches_before_it_fails_runs(connect, poll, paged_api, mistake):
    paged_api.ids = [1, 2]
    connect(**paged_api.connection_fields(**mistake))
    poll()
    paged_api.ids = [4, 3, 5, 2, 1]
    assert poll() == []
    connect([], **paged_api.connection_fields())
    assert poll() + poll() == ["created 4", "created 3", "(created 5)"]


def test_the_records_are_set_aside_if_the_first_poll_has_failed(connect, poll, shop):
    connect(**shop.fields("select id from mistyped"))
    assert poll() == []
    connect([], **shop.fields(OPEN))
    assert poll() == ["(created 1)", "(created 2)"]
    shop.add(5)
    assert poll() == ["created 5"]


def test_the_records_are_set_aside_if_the_first_poll_comes_late(connect, poll, shop):
    connect(**shop.fields(OPEN))
    assert poll(minutes=16) == ["(created 1)", "(created 2)"]


def test_the_old_conditions_decide_what_runs(connect, poll, shop, given):
    def where(condition):
        given(f"max_concurrent: 0, connector: {{connection: c, event: created, where: {condition}}}", name="created")

    connect([], **shop.fields())
    where("total > 100")
    poll()
    shop.add(5)
    assert poll() == []
    shop.execute("INSERT INTO orders (id, total) VALUES (6, 10), (7, 200)")
    where("total < 100")
    assert sorted(poll()) == ["(created 5)", "(created 6)", "created 7"]
    where("total > 0")
    assert poll() == []


def test_a_record_that_matches_only_with_a_new_column_is_set_aside(connect, poll, shop, given):
    connect([], **shop.fields())
    given("connector: {connection: c, event: created, where: state = open}", name="created")
    poll()
    shop.add(5)
    assert poll() == []
    connect([], **shop.fields("select * from orders"))
    assert poll() == ["(created 5)"]


def test_a_trigger_that_is_moved_finishes_the_old_connection(connect, poll, shop):
    connect(["created"], **shop.fields(OPEN))
    apply(json.dumps({"connections": [{"name": "all", "poll_every": "1m", **shop.fields()}]}))
    poll()
    shop.add(5)
    apply("triggers: [{name: created, connector: {connection: all}}]")
    assert poll() + poll() == ["created 5", "(created 3)", "(created 4)"]
    shop.add(6)
    assert poll() == ["created 6"]


def test_a_trigger_that_is_moved_from_a_failing_connection_records_that(world, connect, poll, shop, paged_api):
    connect([], **paged_api.connection_fields())
    apply(json.dumps({"connections": [{"name": "shop", **shop.fields(OPEN)}]}))
    apply("triggers: [{name: t, process: p, connector: {connection: c, event: created}}]")
    poll()
    paged_api.fault = (500, {}, {})
    apply("triggers: [{name: t, connector: {connection: shop, object: order}}]")
    poll()
    poll()
    assert "moved away from item in c" in events()[0].reason
    assert [event.title for event in events()[1:]] == ["order 1", "order 2"]


def test_a_refused_login_at_another_object_does_not_hold_up_a_moved_trigger(connect, poll, shop, paged_api, given):
    fields = paged_api.connection_fields()
    fields["objects"].append(fields["objects"][0] | {"name": "second"})
    connect([], **fields, auth="basic", login="ann", password="p")
    apply(json.dumps({"connections": [{"name": "shop", "poll_every": "1m", **shop.fields(OPEN)}]}))
    given("connector: {connection: c, object: item, event: created}", name="stays")
    given("connector: {connection: c, object: second, event: created}")
    poll()
    paged_api.fault = (401, {}, {})
    apply("triggers: [{name: t, connector: {connection: shop, object: order}}]")
    poll()
    poll()
    assert [event.title for event in events()] == ["second in c", "order 1", "order 2"]


@pytest.mark.parametrize("fails", [False, True])
def test_a_trigger_that_is_moved_back_during_its_last_poll_misses_nothing(connect, poll, shop, monkeypatch, fails):
    connect(["created"], **shop.fields())
    apply(json.dumps({"connections": [{"name": "other", **shop.fields()}]}))
    poll()
    apply("triggers: [{name: created, connector: {connection: other}}]")
    real_read = Sql.read

    def read_and_move_back(self, *args):
        yield from real_read(self, *args)
        monkeypatch.setattr(Sql, "read", real_read)
        shop.add(5)
        apply("triggers: [{name: created, connector: {connection: c}}]")
        if fails:
            raise PollError("It is down.")

    monkeypatch.setattr(Sql, "read", read_and_move_back)
    assert poll() + poll() == ["created 5"]


def test_the_backlog_of_a_paused_trigger_survives_an_edit(connect, poll, shop, api):
    connect(["created"], **shop.fields(OPEN))
    poll()
    api.post("/triggers/created/disable")
    shop.add(5)
    connect([], **shop.fields())
    assert poll() == []
    assert pauses.backlog_size(trigger("created")) == 1
    api.post("/triggers/created/enable")
    assert poll() == ["created 5", "(created 3)", "(created 4)"]
