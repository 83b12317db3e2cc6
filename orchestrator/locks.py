import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection, transaction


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
