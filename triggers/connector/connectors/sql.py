"""The connector for a read-only query on PostgreSQL or SQLite."""

import math
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime
from decimal import Decimal
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import sqlparse
from django.core.exceptions import ValidationError

from orchestrator.outbound import addresses
from orchestrator.vault.masking import mask
from triggers.connector.contract import Connector, PollError, Record

# Every process loads the connectors, but few read from them. So psycopg2 is imported where it is used.
if TYPE_CHECKING:
    import psycopg2.extensions

URL_PREFIXES = ("postgresql://", "postgres://", "sqlite:///")
TIMEOUT = 120  # In seconds.
# SQLite has no statement timeout. The time is checked each time it has run this many instructions.
SQLITE_CHECK_INTERVAL = 100_000


class Sql(Connector):
    label = "A query on PostgreSQL or SQLite"
    uses = ("url", "objects")
    url_is_secret = True
    administrators_only = True
    object_keys = {"query": None, "id_field": "id"}
    object_help = {"query": "One SELECT statement.", "id_field": "The column that identifies a row."}

    def check(self) -> None:
        # An export has no secrets. An empty URL is accepted, so that an export can be applied on another server.
        if self.connection.url and not self.connection.url.startswith(URL_PREFIXES):
            raise ValidationError({"url": "The URL must start with postgresql:// or sqlite:///."})
        for name in self.object_names:
            query = self.settings_of(name)["query"]
            if not isinstance(query, str):
                raise ValidationError(
                    {"object_list": f"{name}: query must be one piece of text. Put quotes around it."}
                )
            # A second statement could end the read-only transaction.
            if len(sqlparse.split(query)) != 1:
                raise ValidationError({"object_list": f"{name}: the query must be one statement."})

    def read(self, name: str, since: datetime | None) -> Iterator[tuple[object, Record]]:
        url = self.connection.url
        if not url:
            raise PollError("The connection has no URL.")
        settings = self.settings_of(name)
        query = str(settings["query"]).strip().rstrip(";")
        id_field = settings["id_field"]
        open_cursor = _sqlite_cursor if url.startswith("sqlite") else _postgresql_cursor
        with open_cursor(url) as cursor:
            cursor.execute(query)
            for row in cursor:
                # A named cursor of PostgreSQL has a description only after its first row has been fetched.
                assert cursor.description is not None
                record = _to_record(name, cursor.description, row, id_field)
                yield record.get(id_field), record
            # A query without rows is checked too, so that Test shows the mistake before the first row comes.
            columns = cursor.description or ()
            _to_record(name, columns, [None] * len(columns), id_field)


@contextmanager
def _sqlite_cursor(url: str) -> Iterator[sqlite3.Cursor]:
    path = Path("/", unquote(url.removeprefix("sqlite:///")))
    deadline = time.monotonic() + TIMEOUT
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as database:
            database.set_progress_handler(lambda: time.monotonic() > deadline, SQLITE_CHECK_INTERVAL)
            # ATTACH could open or create another file, and `mode=ro` would not apply to that one.
            database.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
            yield database.cursor()
    except sqlite3.Error as error:
        raise PollError(f"{path}: {error}.") from None


@contextmanager
def _postgresql_cursor(url: str) -> Iterator["psycopg2.extensions.cursor"]:
    import psycopg2

    try:
        options = psycopg2.extensions.parse_dsn(url)
    except psycopg2.Error:
        # The library's message is not shown, because it would quote the password.
        raise PollError("The URL cannot be read. In a password, write # % / ? as %23 %25 %2F %3F.") from None
    dsn = psycopg2.extensions.make_dsn(url, **_checked_hosts(options))
    try:
        with closing(psycopg2.connect(dsn, connect_timeout=10, keepalives_idle=30)) as database:
            database.set_session(readonly=True)
            database.cursor().execute(f"SET statement_timeout = {TIMEOUT * 1000}; SET TIME ZONE 'UTC'")
            # A named cursor keeps the rows on the server until they are read.
            yield database.cursor("records")
    except psycopg2.Error as error:
        one_line = " ".join(str(error.diag.message_primary or error).split())
        message = mask(one_line, url, options.get("password"))
        raise PollError(message, is_login="authentication failed" in message) from None


def _checked_hosts(options: dict[str, str]) -> dict[str, str]:
    """Returns the options that make libpq connect to checked addresses, and look up no name itself."""
    lists = [options.get(name, "").split(",") for name in ("host", "hostaddr", "port")]
    # A single port applies to all hosts.
    only_port = lists[2][0] if len(lists[2]) == 1 else ""
    servers = []
    unknown_host = ""
    for host, given_address, port in zip_longest(*lists, fillvalue=""):
        target = given_address or host
        if not target or target.startswith(("/", "@")):
            servers.append((host, "", port or only_port))  # It is a Unix socket.
            continue
        try:
            # Only an administrator can set up this kind of connection.
            allowed = addresses.resolve_allowed(target, None, is_trusted=True)
        except (OSError, UnicodeError):
            unknown_host = target
            continue
        servers += [(host, address, port or only_port) for address in allowed]
    if not servers:
        raise PollError(f"The host name {unknown_host} is not known.")
    columns = zip(("host", "hostaddr", "port"), zip(*servers, strict=True), strict=True)
    return {name: ",".join(values) for name, values in columns if any(values)}


def _to_record(name: str, columns: Sequence[Any], row: Sequence[object], id_field: str) -> Record:
    """`columns` is the description of a DB-API cursor, in which each column starts with its name."""
    record: Record = {}
    for (column_name, *_), raw_value in zip(columns, row, strict=True):
        value = _to_json(raw_value)
        # The column that two tables are joined on may come twice. That is harmless, since its values are equal.
        if column_name in record and (column_name == id_field or record[column_name] != value):
            raise PollError(
                f"The query of {name} has more than one column named {column_name}. "
                "List the columns, and rename all but one of them with AS."
            )
        record[column_name] = value
    return record


def _to_json(value: object) -> object:
    """Converts a column's value to one that the server's JSON encoder accepts."""
    if isinstance(value, float | Decimal) and not math.isfinite(value):
        return str(value)
    if isinstance(value, Decimal):
        return _decimal_to_json(value)
    if isinstance(value, bytes | memoryview):
        return bytes(value).hex()
    if isinstance(value, list):
        return [_to_json(element) for element in value]
    if value is None or isinstance(value, str | int | float | dict | datetime):
        return value
    return str(value)


def _decimal_to_json(value: Decimal) -> int | float | str:
    """Returns a number if that loses no digits, and otherwise text."""
    if value == int(value):
        return int(value)
    if Decimal(str(float(value))) == value:
        return float(value)
    return str(value)
