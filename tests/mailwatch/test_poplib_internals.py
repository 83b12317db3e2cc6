"""Checks that the private names of poplib that we rely on still work."""

import poplib

import pytest

from mailwatch.protocols import poplib_internals
from mailwatch.protocols.session import MAX_MAIL_BYTES


@pytest.fixture
def client(server):
    client = poplib.POP3(server.host, server.pop3_port, timeout=10)
    yield client
    client.close()


def test_send_line_returns_the_answer_and_raises_on_a_refusal(client):
    assert poplib_internals.send_line(client, "AUTH PLAIN").strip() == b"+"
    with pytest.raises(poplib.error_proto, match="-ERR"):
        poplib_internals.send_line(client, "*")  # This cancels the login.


def test_set_max_line_length_decides_which_lines_poplib_accepts(client, account):
    long_line = b"x" * 10_000
    account.deliver(b"Subject: long\r\n\r\n" + long_line + b"\r\n")
    client.user(account.login)
    client.pass_(account.server.password)
    try:
        poplib_internals.set_max_line_length(20_000)
        assert long_line in client.retr(1)[1]
        poplib_internals.set_max_line_length(5_000)
        with pytest.raises(poplib.error_proto, match="line too long"):
            client.retr(1)
    finally:
        poplib_internals.set_max_line_length(MAX_MAIL_BYTES)
