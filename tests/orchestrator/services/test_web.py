"""The web service skips Django's check of a database connection that has just been used."""

from unittest.mock import Mock

import pytest
from django.db import close_old_connections, connection

from orchestrator.services import web


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize(("idle_time", "expected_checks"), [(0, 0), (60, 1)])
def test_only_a_connection_that_was_idle_is_checked(monkeypatch, idle_time, expected_checks):
    """This fails if Django no longer reads its undocumented attribute `health_check_done`."""
    monkeypatch.setattr(web, "MAX_UNCHECKED_IDLE_TIME", 30)
    connection.close()
    connection.ensure_connection()
    is_usable = Mock(return_value=True)
    monkeypatch.setattr(connection, "is_usable", is_usable)
    skipper = web.ConnectionCheckSkipper()
    skipper.on_request_finished()
    skipper.last_request_at -= idle_time

    close_old_connections()  # Django calls this when a request starts.
    skipper.on_request_started()
    connection.cursor().close()

    assert is_usable.call_count == expected_checks
