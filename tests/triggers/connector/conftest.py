"""Fixtures for the tests of connections and their triggers."""

import json
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest

from tests.support.web import web_server
from tests.support.world import apply, events
from triggers.connector import contract

PAGE_SIZE = 2


@pytest.fixture
def connect(given):
    """Creates or edits the connection `c`. For each event, it adds a trigger that is named after the event."""

    def connect(event_names=contract.GENERIC_EVENTS, **fields):
        apply(json.dumps({"connections": [{"name": "c", "poll_every": "1m", **fields}]}))
        for event_name in event_names:
            given(f"max_concurrent: 0, connector: {{connection: c, event: {event_name}}}", name=event_name)

    return connect


@pytest.fixture
def poll(world):
    """Moves the clock on, and returns the new events of the triggers from `connect`, such as "created 3".

    An event that is set aside is returned in brackets.
    """
    reported_ids = set()

    def poll(minutes=1):
        world.tick(minutes=minutes)
        new_events = []
        for trigger_name in (*contract.GENERIC_EVENTS, *contract.installed()["ical"].events):
            new_events += [event for event in events(trigger_name) if event.pk not in reported_ids]
        reported_ids.update(event.pk for event in new_events)
        return [describe(event) for event in new_events]

    return poll


def describe(event):
    text = f"{event.data['event']} {event.data['id']}"
    return f"({text})" if event.outcome == "skipped" and event.incident_id else text


@pytest.fixture
def shop(tmp_path):
    """A SQLite database with the orders 1 to 4. The first two are open."""
    with closing(sqlite3.connect(tmp_path / "shop.db", isolation_level=None)) as database:
        database.executescript("""
            PRAGMA synchronous = OFF;
            CREATE TABLE orders (id int, total int DEFAULT 10, state text DEFAULT 'open');
            INSERT INTO orders (id, state) VALUES (1, 'open'), (2, 'open'), (3, 'paid'), (4, 'paid');
        """)

        def fields(query="select id, total from orders", **settings):
            order = {"name": "order", "query": query, **settings}
            return {"connector": "sql", "url": f"sqlite:///{tmp_path}/shop.db", "objects": [order]}

        def add(*ids):
            database.executemany("INSERT INTO orders (id) VALUES (?)", [[each] for each in ids])

        yield SimpleNamespace(execute=database.executescript, fields=fields, add=add)


@pytest.fixture
def paged_api():
    """A mock API that supports every style of paging at once.

    It serves a record for each of its `ids`. If `fault` is set, that is its response for every page but the first.
    """

    def answer(request):
        start = int(request.query.get("offset") or request.query.get("cursor") or 0)
        if start and server.fault:
            return server.fault
        end = start + PAGE_SIZE
        records = [{"id": record_id} for record_id in server.ids[start:end]]
        if end >= len(server.ids):
            return {"data": records, "cursor": False, "next": False}
        link = f"/items?offset={end}"
        return 200, {"data": records, "cursor": end, "next": link}, {"Link": f'<{link}>; rel="next"'}

    def connection_fields(**object_settings):
        item = {"name": "item", "path": "items", "records": "data", **object_settings}
        return {"connector": "http", "url": server.url, "objects": [item]}

    with web_server(answer) as server:
        server.ids = [1, 2, 3, 4, 5]
        server.fault = None
        server.connection_fields = connection_fields
        yield server
