"""The SQL connector, on PostgreSQL and SQLite."""

import sqlite3
from contextlib import closing
from functools import partial

import pytest
from django.core.exceptions import ValidationError

from orchestrator.access.caller import Caller
from orchestrator.access.models import Role
from orchestrator.models import Incident
from tests.support.world import apply, events, user_with


@pytest.fixture(params=["postgresql", "sqlite"])
def crm(request, tmp_path):
    """The URL of an empty database, and a function that runs SQL on it."""
    if request.param == "sqlite":
        with closing(sqlite3.connect(tmp_path / "crm.db", isolation_level=None)) as database:
            yield f"sqlite:///{tmp_path}/crm.db", database.executescript
    else:
        postgres = request.getfixturevalue("postgres")
        url = postgres.new_database()
        yield url, partial(postgres.execute, url=url)


def test_each_change_after_the_baseline_fires(connect, poll, crm, given, api):
    url, execute = crm
    execute("CREATE TABLE orders (id int, total numeric); INSERT INTO orders VALUES (1, 50), (2, 60)")
    connect(connector="sql", url=url, objects=[{"name": "order", "query": "select * from orders;"}])
    given("connector: {connection: c, event: created, where: [{field: total, op: '>', value: 100}]}", name="big")
    assert poll() == []

    execute("INSERT INTO orders VALUES (3, 99), (4, 100.5)")
    execute("DELETE FROM orders WHERE id = 2")
    execute("UPDATE orders SET total = 51 WHERE id = 1")
    assert poll() == ["created 3", "created 4", "updated 1", "deleted 2"]
    assert [event.data["record"] for event in events("big")] == [{"id": 4, "total": 100.5}]

    execute("UPDATE orders SET total = 50 WHERE id = 1")
    assert poll() == ["updated 1"]
    assert events("updated")[-1].data["previous"] == {"id": 1, "total": 51}

    execute("ALTER TABLE orders RENAME TO away")
    assert poll() == []
    assert poll() == []
    assert "orders" in api.get("/triggers/deleted")["last_error"]

    execute("ALTER TABLE away RENAME TO orders; INSERT INTO orders VALUES (5, 1)")
    assert poll() == ["created 5"]
    assert Incident.objects.get().closed_at
    assert "url" not in api.get("/connections/c")


def test_a_query_can_only_read_and_only_an_administrator_may_edit_the_connection(connect, crm, api):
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


def test_fixing_a_query_sets_aside_the_rows_that_were_added_while_it_failed(connect, poll, crm):
    url, execute = crm
    execute("CREATE TABLE orders (id int, a int); INSERT INTO orders VALUES (1, 1)")
    connect(connector="sql", url=url, objects=[{"name": "order", "query": "select id, a from orders"}])
    poll()
    execute("ALTER TABLE orders RENAME COLUMN a TO b; INSERT INTO orders VALUES (2, 2)")
    poll()
    connect([], objects=[{"name": "order", "query": "select id, b from orders"}])
    assert poll() == ["(created 2)"]


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("select * from orders join customers on customers.id = customer", "more than one column named id"),
        ("select * from orders join customers on 1 = 0", "more than one column named id"),
        ("select o.id, o.name, c.name from orders o, customers c", "more than one column named name"),
        ("select id, name from orders union select 1, 'other'", "Two different records of order have the id 1"),
    ],
)
def test_a_value_that_would_replace_another_is_an_error(connect, crm, api, query, cause):
    url, execute = crm
    execute("CREATE TABLE orders (id int, name text, customer int); INSERT INTO orders VALUES (1, 'a', 7)")
    execute("CREATE TABLE customers (id int, name text); INSERT INTO customers VALUES (7, 'b')")
    connect([], connector="sql", url=url, objects=[{"name": "order", "query": query}])
    assert cause in api.refusal("POST", "/connections/c/test")[1]


def test_equal_rows_and_equal_columns_are_harmless(connect, shop, api):
    connect([], **shop.fields("select a.id, a.total, b.total from orders a join orders b on a.total = b.total"))
    assert api.post("/connections/c/test")["detail"] == "It works. Records found: 4 of order."


def test_the_error_for_a_malformed_url_does_not_quote_the_password(connect, api, tmp_path):
    url = f"postgresql://u:Xy%zzQ@/db?host={tmp_path}"
    connect([], connector="sql", url=url, objects=[{"name": "o", "query": "select 1"}])
    _, message = api.refusal("POST", "/connections/c/test")
    assert message.startswith("The URL cannot be read.")
    assert "Xy%zzQ" not in message
