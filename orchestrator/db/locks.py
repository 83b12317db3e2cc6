import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from django.core.exceptions import ValidationError
from django.db import OperationalError, connection, transaction

TIMEOUT = "250ms"
LOCK_NOT_AVAILABLE = "55P03"


class LockTimeout(ValidationError):
    """A row is locked for long, as by a large `apply`. The work is to be tried again."""


def lock_number(name: str) -> int:
    return zlib.crc32(f"robot-orchestrator:{name}".encode())


@contextmanager
def exclusive(name: str) -> Iterator[None]:
    """A transaction that no other of the same name overlaps, on any server. On SQLite none ever does."""
    with transaction.atomic():
        if connection.vendor == "postgresql":
            with connection.cursor() as cursor:
                cursor.execute("SELECT pg_advisory_xact_lock(%s)", [lock_number(name)])
        yield


@contextmanager
def lock_timeout() -> Iterator[None]:
    """For the holder of a lock that many wait for, who must not itself wait for long. Needs a transaction."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SET LOCAL lock_timeout = %s", [TIMEOUT])
    try:
        yield
    except OperationalError as error:
        if getattr(error.__cause__, "pgcode", None) == LOCK_NOT_AVAILABLE:
            raise LockTimeout("A large change of the configuration is being saved. Try again.") from error
        raise
