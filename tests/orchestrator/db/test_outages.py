"""What callers and the log see while the database is down."""

from unittest.mock import Mock

from django.db import OperationalError

from orchestrator.db.outages import OutageLogFilter


def test_a_database_that_is_down_gives_503_and_one_line_in_the_log(api, monkeypatch, caplog):
    monkeypatch.setattr("orchestrator.api.auth.caller_for", Mock(side_effect=OperationalError("refused\n\tIs it up?")))
    assert api.request("GET", "/jobs").status_code == 503
    record = caplog.records[0]
    OutageLogFilter().filter(record)
    assert (record.getMessage(), record.exc_info) == ("The database cannot be used: refused Is it up?", None)
