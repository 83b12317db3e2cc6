"""Recognizes the errors of a database that is down, and reports them in one line."""

from logging import Filter, LogRecord

from django.db import InterfaceError, OperationalError

# InterfaceError is raised when a connection is used again after an OperationalError has closed it.
OUTAGE_ERRORS = (OperationalError, InterfaceError)


def outage_message(error: Exception) -> str:
    return f"The database cannot be used: {' '.join(str(error).split())}"


class OutageLogFilter(Filter):
    """Removes the traceback. While the database is down every tick and request fails, which would flood the log."""

    def filter(self, record: LogRecord) -> bool:
        error = record.exc_info[1] if record.exc_info else None
        if isinstance(error, OUTAGE_ERRORS):
            record.msg = outage_message(error)
            record.args = None
            record.exc_info = None
            record.exc_text = None
        return True
