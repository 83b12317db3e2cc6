import json
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import partial
from pathlib import Path
from unittest.mock import patch

import httpx
import pytest
from django.core.exceptions import ValidationError

from orchestrator.access.caller import Caller
from orchestrator.access.models import Role
from orchestrator.models import Alert
from queues.models import Item
from tests.support.waiting import free_port, is_listening, wait_for
from tests.support.web import web_server
from tests.support.world import apply, events, user_with
from triggers.connector import contract
from triggers.connector.connectors.http import Http


@pytest.fixture
def connect(given):
    def connect(triggers=("created", "updated", "deleted"), **fields):
        apply(json.dumps({"connections": [{"name": "c", "poll_every": "1m", **fields}]}))
        return [
            given(f"max_concurrent: 0, connector: {{connection: c, event: {event}}}", name=event) for event in triggers
        ]

    return connect


@pytest.fixture
def poll(world):
    seen = set()

    def poll(minutes=1):
        """What has fired since the last call."""
        world.tick(minutes=minutes)
        found = [
            event
            for name in ("created", "updated", "deleted", *contract.installed()["ical"].events)
            for event in events(name)
        ]
        new = [f"{event.data['event']} {event.data['id']}" for event in found if event.pk not in seen]
        seen.update(event.pk for event in found)
        return new

    return poll


@pytest.fixture(params=["postgresql", "sqlite"])
def crm(request, tmp_path):
    if request.param == "sqlite":
        with closing(sqlite3.connect(tmp_path / "crm.db", isolation_level=None)) as database:
            yield f"sqlite:///{tmp_path}/crm.db", database.executescript
    else:
        postgres = request.getfixturevalue("postgres")
        url = postgres.new_database()
        yield url, partial(postgres.execute, url=url)


def test_sql_fires_for_each_change_after_the_baseline(connect, poll, crm, given, api):
    url, execute = crm
    execute("CREATE TABLE orders (id int, total numeric); INSERT INTO orders VALUES (1, 50), (2, 60)")
    connect(connector="sql", url=url, objects=[{"name": "order", "query": "select * from orders;"}])
    given("connector: {connection: c, event: created, where: [{field: total, op: '>', value: 100}]}", name="big")
    assert poll() == []
    execute(
        "INSERT INTO orders VALUES (3, 99), (4, 100.5); DELETE FROM orders WHERE id = 2; UPDATE orders SET total = 51 WHERE id = 1"
    )
    assert poll() == ["created 3", "created 4", "updated 1", "deleted 2"]
    assert [event.data["record"] for event in events("big")] == [{"id": 4, "total": 100.5}]
    execute("UPDATE orders SET total = 50 WHERE id = 1")
    assert poll() == ["updated 1"]
    assert events("updated")[-1].data["previous"] == {"id": 1, "total": 51}

    execute("ALTER TABLE orders RENAME TO away")
    assert poll() == poll() == []
    assert "orders" in api.get("/triggers/deleted")["last_error"]
    execute("ALTER TABLE away RENAME TO orders; INSERT INTO orders VALUES (5, 1)")
    assert poll() == ["created 5"]
    assert Alert.objects.get().ended_at
    assert "url" not in api.get("/connections/c")


def test_sql_only_reads_and_only_an_administrator_sets_it(connect, crm, api):
    url, execute = crm
    execute("CREATE TABLE orders (id int); INSERT INTO orders VALUES (1)")
    connect([], connector="sql", url=url, objects=[{"name": "order", "query": "delete from orders returning id"}])
    assert api.refusal("POST", "/connections/c/test")[0] == 422
    with pytest.raises(ValidationError, match="one statement"):
        connect([], objects=[{"name": "order", "query": "select 1; commit; delete from orders"}])
    connect([], objects=[{"name": "order", "query": "select * from orders"}])
    assert api.post("/connections/c/test")["detail"] == "It works. Records found: 1 of order."
    with pytest.raises(ValidationError, match="Only an administrator"):
        apply("connections: [{name: c, connector: http}]", Caller.for_user(user_with(Role.EDITOR)))


@pytest.fixture
def service():
    """Two records a page, with every kind of paging at once."""

    def answer(request):
        start = int(request.query.get("offset") or request.query.get("cursor") or 0)
        if start and server.fault:
            return server.fault
        more = start + 2 < len(server.ids)
        link = f"/items?offset={start + 2}"
        body = {
            "data": [{"id": n} for n in server.ids[start : start + 2]],
            "cursor": more and start + 2,
            "next": more and link,
        }
        return 200, body, {"Link": f'<{link}>; rel="next"'} if more else {}

    with web_server(answer) as server:
        server.ids, server.fault = [1, 2, 3, 4, 5], None
        server.entry = lambda **more: {
            "connector": "http",
            "url": server.url,
            "objects": [{"name": "item", "path": "items", "records": "data", **more}],
        }
        yield server


@pytest.mark.parametrize(
    "paging", [{}, {"paging": "next_url"}, {"paging": "cursor", "next": "cursor"}, {"paging": "offset"}]
)
def test_http_reads_every_page(connect, poll, service, paging):
    connect(**service.entry(**paging))
    poll()
    service.ids = [1, 2, 3, 4, 6, 7, 8]
    assert poll() == ["created 6", "created 7", "created 8", "deleted 5"]


@pytest.mark.parametrize(
    "fault",
    [
        (500, {}, {}),
        (200, b'{"data": [{"id": 3}', {}),
        (200, b'{"data": []}', {"Content-Length": 99}),
        (200, {"error": "x"}, {}),
        (429, {}, {}),
    ],
)
def test_a_failed_poll_deletes_nothing_and_loses_nothing(connect, poll, service, fault):
    connect(**service.entry())
    poll()
    service.ids, service.fault = [0, 1, 2, 3, 4, 5], fault
    assert poll() == poll() == []
    service.fault = None
    assert poll() == ["created 0"]
    assert Alert.objects.count() == 1


def test_retry_after_is_honoured(connect, poll, service):
    service.fault = (429, {}, {"Retry-After": "600"})
    connect(**service.entry())
    poll(), poll(9)
    assert len(service.requests) == 2
    poll()
    assert len(service.requests) == 4


def test_a_record_that_slips_between_pages_is_not_reported_as_deleted(connect, poll, service):
    connect(**service.entry())
    poll()
    paged = service.answer

    def delete_after_the_first_page(request):
        answer, service.ids = paged(request), [2, 3, 4, 5]
        return answer

    service.answer = delete_after_the_first_page
    assert poll() + poll() == ["deleted 1"]


def test_ten_triggers_cost_one_poll_and_a_paused_one_misses_nothing(connect, poll, service, given, api):
    connect(["created"], **service.entry())
    for number in range(9):
        given("connector: {connection: c, event: created}", name=f"t{number}")
    poll()
    api.post("/triggers/t0/disable")
    service.ids.append(6), service.requests.clear()
    poll()
    assert len(service.requests) == 3
    api.post("/triggers/t0/enable")
    assert [[event.outcome for event in events(f"t{number}")] for number in range(9)] == [["started"]] * 9


def test_changed_since_asks_only_for_what_is_new_and_deletes_nothing(connect, poll, service):
    connect(["created"], **service.entry(changed_since="since"))
    poll()
    service.ids = [9]
    assert poll() == ["created 9"]
    assert service.requests[-1].query == {"since": "2027-01-04T07:56:00Z"}
    service.ids = [1]
    assert poll() == []


@pytest.mark.parametrize(
    ("auth", "header", "expected"),
    [
        ({"auth": "basic", "login": "a", "password": "b"}, "Authorization", "Basic YTpi"),
        ({"auth": "bearer", "password": "b"}, "Authorization", "Bearer b"),
        ({"auth": "header", "header": "X-Key", "password": "b"}, "X-Key", "b"),
    ],
)
def test_credentials_follow_no_redirect_or_link_to_another_host(connect, poll, service, auth, header, expected):
    with web_server(lambda _: (302, {}, {"Location": f"{service.url}/items"})) as home:
        connect(**service.entry() | auth | {"url": home.url})
        poll()
    assert [request.headers[header] for request in home.requests + service.requests] == [expected, None, None, None]


def test_oauth_gives_a_bearer_token(connect, poll, service):
    with web_server(lambda _: {"access_token": "t0ken", "expires_in": 3600}) as provider:
        connect(**service.entry(), oauth={"token_url": provider.url, "client_id": "c", "client_secret": "s"})
        poll(), poll()
    assert {request.headers["Authorization"] for request in service.requests} == {"Bearer t0ken"}
    assert [request.body for request in provider.requests] == [
        b"grant_type=client_credentials&client_id=c&client_secret=s"
    ]


def test_a_record_goes_into_a_queue(connect, poll, service):
    connect([], **service.entry())
    apply("queues: [{name: q}]\ntriggers: [{name: t, to_queue: q, connector: {connection: c, event: created}}]")
    poll(), service.ids.append(6), poll()
    assert Item.objects.get().data["record"] == {"id": 6}


@pytest.fixture
def calendar(tmp_path):
    port = free_port()
    options = ["--server-hosts", f"127.0.0.1:{port}", "--storage-filesystem-folder", tmp_path, "--auth-type", "none"]
    with subprocess.Popen(
        [sys.executable, "-m", "radicale", "--config", "", *options], stderr=subprocess.DEVNULL
    ) as radicale:
        wait_for(lambda: is_listening(port))
        with httpx.Client(base_url=f"http://127.0.0.1:{port}/me/work/", auth=("me", "pw")) as client:
            client.request("MKCALENDAR", "").raise_for_status()
            yield client
        radicale.terminate()


def test_ical_fires_its_predefined_events(connect, poll, calendar):
    def put(uid, start, *more):
        lines = [
            "BEGIN:VEVENT",
            f"UID:{uid}",
            "DTSTAMP:20270101T000000Z",
            f"DTSTART:{start}",
            "DURATION:PT1H",
            *more,
            "END:VEVENT",
        ]
        calendar.put(
            f"{uid}.ics",
            content="\r\n".join(["BEGIN:VCALENDAR", "VERSION:2.0", "PRODID:test", *lines, "END:VCALENDAR"]),
        ).raise_for_status()

    put("daily", "20270101T090000Z", "RRULE:FREQ=DAILY")
    connect(
        contract.installed()["ical"].events,
        connector="ical",
        url=str(calendar.base_url),
        auth="basic",
        login="me",
        password="pw",
        poll_every="1d",
    )
    assert poll() == []
    assert poll(58) + poll() == ["event starts daily"]
    put("a", "20270301T100000Z"), put("b", "20270301T100000Z")
    assert sorted(poll(1440)) == ["event created a", "event created b", "event starts daily"]
    (
        put("a", "20270301T110000Z"),
        calendar.delete("b.ics"),
        put("daily", "20270101T090000Z", "RRULE:FREQ=DAILY", "STATUS:CANCELLED"),
    )
    assert sorted(poll(1440)) == ["event cancelled b", "event cancelled daily", "event changed a"]


def test_the_connector_in_the_docs_works_as_a_package_of_its_own(
    world, connect, poll, tmp_path, monkeypatch, admin_client
):
    page = (Path(__file__).parents[3] / "docs" / "connectors.md").read_text().partition("## Writing a connector")[2]
    (tmp_path / "helpdesk_connector.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    (info := tmp_path / "helpdesk_connector-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: helpdesk-connector\nVersion: 1\n")
    group, line = re.search(r'\[project.entry-points."(.*)"\]\n(.*)', page).groups()
    (info / "entry_points.txt").write_text(f"[{group}]\n{line.replace(chr(34), '')}\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(contract, "installed", contract.installed.__wrapped__)
    tickets = [{"id": 1, "state": "open"}]
    with web_server(lambda _: tickets) as helpdesk:
        connect(["ticket closed"], connector="helpdesk", url=helpdesk.url, password="key")
        poll()
        tickets[0]["state"] = "closed"
        poll()
    assert [event.outcome for event in events("ticket closed")] == ["started"]
    assert "Our help desk" in admin_client.get("/admin/triggers/connection/add/").text


def test_mending_a_query_fires_for_the_rows_that_came_meanwhile(connect, poll, crm):
    url, execute = crm
    execute("CREATE TABLE orders (id int, a int); INSERT INTO orders VALUES (1, 1)")
    connect(connector="sql", url=url, objects=[{"name": "order", "query": "select id, a from orders"}])
    poll()
    execute("ALTER TABLE orders RENAME COLUMN a TO b; INSERT INTO orders VALUES (2, 2)")
    poll()
    connect([], objects=[{"name": "order", "query": "select id, b from orders"}])
    assert poll() == ["created 2"]


def test_a_password_that_cannot_be_read_is_not_quoted(connect, api):
    connect(
        [], connector="sql", url="postgresql://u:Xy%zzQ@127.0.0.1:1/db", objects=[{"name": "o", "query": "select 1"}]
    )
    assert api.refusal("POST", "/connections/c/test")[1].startswith("The URL cannot be read.")


def test_one_odd_event_does_not_stop_a_calendar(connect, poll):
    odd = [
        "UID:stub\nSTATUS:CANCELLED",
        "DTSTART:20270301T100000Z",
        "UID:both\nDTSTART:20270301T100000Z\nDTEND;VALUE=DATE:20270302\nDURATION:PT1H",
    ]
    with web_server(
        lambda _: "\n".join(
            ["BEGIN:VCALENDAR", *(f"BEGIN:VEVENT\n{e}\nEND:VEVENT" for e in odd), "END:VCALENDAR"]
        ).encode()
    ) as feed:
        connect(["event created"], connector="ical", url=feed.url)
        poll()
        odd.append("UID:good\nDTSTART:20270301T100000Z")
        assert poll() == ["event created good"]


def test_an_edit_during_a_poll_stands_and_the_new_interval_applies_after_it(connect, poll, service, api):
    connect(["created"], **service.entry())
    read = Http.read

    def read_while_edited(self, *arguments):
        apply("connections: [{name: c, poll_every: 1h}]\ntriggers: [{name: created, priority: high}]")
        return read(self, *arguments)

    with patch.object(Http, "read", read_while_edited):
        poll()
    poll(), service.ids.append(6)
    assert (poll(59), poll()) == ([], ["created 6"])
    assert api.get("/triggers/created")["priority"] == "high"


def test_the_form_takes_no_interval_under_a_minute(admin_client):
    response = admin_client.post("/admin/triggers/connection/add/", {"name": "c", "poll_every": "30s"})
    assert "It must be at least 1m." in response.text


def test_a_test_gets_a_recent_record_that_matches(connect, poll, service, given, api):
    connect([], **service.entry())
    robot = given("connector: {connection: c, event: created, where: [{field: id, value: 3}]}")
    poll()
    [event] = robot.claim(api.post("/triggers/t/test")["id"])["events"]
    assert (event["data"]["record"], event["data"]["object"]) == ({"id": 3}, "item")
