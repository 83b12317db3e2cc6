import math
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import sqlparse
from django.core.exceptions import ValidationError

from orchestrator.vault.masking import mask
from triggers.connector.contract import Connector, PollError, Record

TIMEOUT = 120  # seconds


class Sql(Connector):
    label = "A query on PostgreSQL or SQLite"
    uses = ("url", "objects")
    url_is_secret = True
    administrators_only = True
    object_keys = {"query": None, "id_field": "id"}

    def check(self) -> None:
        # Not refused when it is missing, so that an export, which has no secrets, can be applied elsewhere.
        if self.connection.url and not self.connection.url.startswith(("postgresql://", "postgres://", "sqlite:///")):
            raise ValidationError({"url": "It must start with postgresql:// or sqlite:///."})
        for name in self.object_names:
            # A second statement could end the read-only transaction.
            if len(sqlparse.split(str(self.settings_of(name)["query"]))) != 1:
                raise ValidationError({"object_list": f"{name}: the query must be one statement."})

    def read(self, name: str, since: datetime | None) -> Iterator[tuple[Any, Record]]:
        settings, url, seen = self.settings_of(name), self.connection.url, set()
        if not url:
            raise PollError("The connection has no URL.")
        with (_sqlite if url.startswith("sqlite") else _postgresql)(url) as cursor:
            cursor.execute(str(settings["query"]).strip().rstrip(";"))
            for row in cursor:
                record = {column[0]: _plain(value) for column, value in zip(cursor.description, row, strict=True)}
                if (record_id := record.get(settings["id_field"])) in seen:
                    raise PollError(f"Two rows of {name} have the {settings['id_field']} {record_id}.")
                seen.add(record_id)
                yield record_id, record


@contextmanager
def _sqlite(url: str) -> Iterator[Any]:
    path, deadline = Path("/", unquote(url.removeprefix("sqlite:///"))), time.monotonic() + TIMEOUT
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as database:
            database.set_progress_handler(lambda: time.monotonic() > deadline, 100_000)
            database.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
            yield database.cursor()
    except sqlite3.Error as error:
        raise PollError(f"{path}: {error}.") from None


@contextmanager
def _postgresql(url: str) -> Iterator[Any]:
    import psycopg2

    try:
        psycopg2.extensions.parse_dsn(url)
    except psycopg2.Error:  # Its message would quote the password.
        raise PollError("The URL cannot be read. In a password, write # % / ? as %23 %25 %2F %3F.") from None
    try:
        with closing(psycopg2.connect(url, connect_timeout=10, keepalives_idle=30)) as database:
            database.set_session(readonly=True)
            database.cursor().execute(f"SET statement_timeout = {TIMEOUT * 1000}; SET TIME ZONE 'UTC'")
            yield database.cursor("records")  # A named cursor keeps the rows on the server until they are read.
    except psycopg2.Error as error:
        message = " ".join(str(error.diag.message_primary or error).split())
        message = mask(message, url, psycopg2.extensions.parse_dsn(url).get("password"))
        raise PollError(message, is_login="authentication failed" in message) from None


def _plain(value: Any) -> Any:
    if isinstance(value, float | Decimal) and not math.isfinite(value):
        return str(value)
    if isinstance(value, Decimal):  # A number where JSON can hold it exactly.
        return (
            int(value) if value == int(value) else float(value) if Decimal(str(float(value))) == value else str(value)
        )
    if isinstance(value, bytes | memoryview):
        return bytes(value).hex()
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value if value is None or isinstance(value, str | int | float | dict | datetime) else str(value)
