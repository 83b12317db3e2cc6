"""Tests the fixtures that depend on undocumented parts of Django."""

import socket

import pytest
from django.db import transaction


def test_an_on_commit_hook_runs_when_the_outermost_block_ends(committing_db):
    calls = []
    with transaction.atomic():
        with transaction.atomic():
            transaction.on_commit(lambda: calls.append("hook"))
        assert calls == []
    assert calls == ["hook"]


def test_an_on_commit_hook_runs_at_once_outside_a_block(committing_db):
    calls = []
    transaction.on_commit(lambda: calls.append("hook"))
    assert calls == ["hook"]


def test_an_on_commit_hook_does_not_run_after_a_rollback(committing_db):
    calls = []
    with pytest.raises(ZeroDivisionError), transaction.atomic():
        transaction.on_commit(lambda: calls.append("hook"))
        raise ZeroDivisionError
    assert calls == []


def test_the_network_guard_sees_only_calls_inside_a_transaction(committing_db, network_calls_in_transactions):
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()) as client:
        client.sendall(b"outside")
        assert network_calls_in_transactions == []
        with transaction.atomic():
            client.sendall(b"inside")
    assert "inside" in network_calls_in_transactions.pop()
