"""What callers and the log see while the database is down."""

import errno
import logging
from unittest.mock import Mock

from django.db import OperationalError

from orchestrator.db.outages import OutageLogFilter


def test_a_database_that_is_down_gives_503_and_one_line_in_the_log(api, monkeypatch, caplog):
    monkeypatch.setattr("orchestrator.api.auth.caller_for", Mock(side_effect=OperationalError("refused\n\tIs it up?")))
    assert api.request("GET", "/jobs").status_code == 503
    record = caplog.records[0]
    OutageLogFilter().filter(record)
    assert (record.getMessage(), record.exc_info) == ("The database cannot be used: refused Is it up?", None)


def test_a_full_disk_is_logged_once_a_minute_however_the_error_is_wrapped(monkeypatch):
    disk_error = OSError(errno.ENOSPC, "No space left on device")
    wrapped = RuntimeError("Couldn't apply scheduled task")
    wrapped.__context__ = disk_error
    log_filter = OutageLogFilter()

    def is_logged(at, **fields):
        monkeypatch.setattr("orchestrator.db.outages.time", Mock(monotonic=lambda: at))
        return log_filter.filter(logging.makeLogRecord({"msg": "%s", "args": ("task",)} | fields))

    assert is_logged(0, exc_info=(RuntimeError, wrapped, None))
    assert not is_logged(30, args=(disk_error,))
    assert is_logged(30, exc_info=(ValueError, ValueError(), None))
    assert is_logged(61, args=(disk_error,))
