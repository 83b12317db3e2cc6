from logging import Filter, LogRecord

from django.db import OperationalError


def outage(error: Exception) -> str:
    return f"The database cannot be used: {' '.join(str(error).split())}"


class OutageInOneLine(Filter):
    """While the database is down every tick and request fails, and their tracebacks would bury all else."""

    def filter(self, record: LogRecord) -> bool:
        if record.exc_info and isinstance(error := record.exc_info[1], OperationalError):
            record.msg, record.args = outage(error), None
            record.exc_info = record.exc_text = None
        return True
