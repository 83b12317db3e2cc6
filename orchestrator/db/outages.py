"""Recognizes the errors of a database that is down or a disk that is full, and reports them in one line."""

import errno
import time
from logging import Filter, LogRecord

from django.db import InterfaceError, OperationalError

# InterfaceError is raised when a connection is used again after an OperationalError has closed it.
OUTAGE_ERRORS = (OperationalError, InterfaceError)
# EFBIG means that a limit on the size of files has been reached.
DISK_ERROR_NUMBERS = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS}
SECONDS_BETWEEN_REPEATS = 60
MAX_WRAPPERS = 10


def outage_message(error: BaseException) -> str:
    if isinstance(error, OSError):
        return f"The disk cannot be written to: {error.strerror}."
    return f"The database cannot be used: {' '.join(str(error).split())}"


def find_outage(error: BaseException | None) -> BaseException | None:
    """Returns the error of the database or the disk. Celery, kombu and Django may have wrapped it in their own."""
    for _ in range(MAX_WRAPPERS):
        if error is None:
            break
        if isinstance(error, OUTAGE_ERRORS) or (isinstance(error, OSError) and error.errno in DISK_ERROR_NUMBERS):
            return error
        error = error.__cause__ or error.__context__
    return None


class OutageLogFilter(Filter):
    """During an outage every tick and request fails. This logs each cause once a minute, and without a traceback."""

    def __init__(self) -> None:
        super().__init__()
        self._logged_at: dict[str, float] = {}

    def filter(self, record: LogRecord) -> bool:
        outage = find_outage(_error_of(record))
        if outage is None:
            return True
        message = outage_message(outage)
        record.msg = message
        record.args = None
        record.exc_info = None
        record.exc_text = None

        now = time.monotonic()
        recent = {text: at for text, at in self._logged_at.items() if now - at < SECONDS_BETWEEN_REPEATS}
        self._logged_at = {message: now} | recent
        return message not in recent


def _error_of(record: LogRecord) -> BaseException | None:
    if record.exc_info:
        return record.exc_info[1]
    return next((argument for argument in record.args or () if isinstance(argument, BaseException)), None)
