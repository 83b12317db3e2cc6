from logging import Filter, LogRecord

from django.db import InterfaceError, OperationalError

OUTAGE_ERRORS = (OperationalError, InterfaceError)  # The second is for a connection that the first has closed.


def outage_message(error: Exception) -> str:
    return f"The database cannot be used: {' '.join(str(error).split())}"


class OutageInOneLine(Filter):
    """While the database is down every tick and request fails, and their tracebacks would bury all else."""

    def filter(self, record: LogRecord) -> bool:
        if record.exc_info and isinstance(error := record.exc_info[1], OUTAGE_ERRORS):
            record.msg, record.args = outage_message(error), None
            record.exc_info = record.exc_text = None
        return True
