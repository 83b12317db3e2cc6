"""Reads an OpenOrchestrator database of version 1, 2 or 3, and never writes to it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy
from cryptography.fernet import Fernet, InvalidToken
from django.core.exceptions import ValidationError

from orchestrator.access.models import digest
from orchestrator.text.strings import make_storable
from orchestrator.vault.masking import mask

Row = dict[str, Any]
TABLES = ("Triggers", "Single_Triggers", "Scheduled_Triggers", "Queue_Triggers", "Constants", "Credentials", "Queues")
BATCH_SIZE = 500


class Database:
    def __init__(self, connection: sqlalchemy.Connection, key: Fernet, identity: str) -> None:
        self._connection, self._key, self.identity = connection, key, identity
        present = {name.lower(): name for name in sqlalchemy.inspect(connection).get_table_names()}
        if missing := [name for name in TABLES if name.lower() not in present]:
            raise ValidationError(f"This is not an OpenOrchestrator database: it has no table {missing[0]}.")
        # Reflected, since each version has other columns.
        metadata = sqlalchemy.MetaData()
        self._tables = {
            name: sqlalchemy.Table(present[name.lower()], metadata, autoload_with=connection) for name in TABLES
        }

    def portions(self, name: str, *order: str) -> Iterator[list[Row]]:
        table = self._tables[name]
        result = self._connection.execute(table.select().order_by(*(table.c[column] for column in order)))
        return ([make_storable(dict(row)) for row in rows] for rows in result.mappings().partitions(BATCH_SIZE))

    def rows(self, name: str, *order: str) -> list[Row]:
        return [row for portion in self.portions(name, *order) for row in portion]

    def triggers(self) -> list[Row]:
        details = {row["id"]: row for name in TABLES[1:4] for row in self.rows(name)}
        return [row | details.get(row["id"], {}) for row in self.rows("Triggers", "trigger_name", "id")]

    def credentials(self) -> list[Row]:
        try:
            return [
                row | {"password": self._key.decrypt(row["password"]).decode()}
                for row in self.rows("Credentials", "name")
            ]
        except InvalidToken:
            raise ValidationError("The key does not open the credentials in this database.") from None


@contextmanager
def open_database(url: str, key: str) -> Iterator[Database]:
    try:
        fernet = Fernet(key.strip())
    except ValueError:
        raise ValidationError("The key is not an OpenOrchestrator key, which is 44 characters of base64.") from None
    try:
        address = sqlalchemy.make_url(url)
    except (sqlalchemy.exc.ArgumentError, ValueError):
        raise ValidationError("The URL is not a SQLAlchemy URL, such as sqlite:///OpenOrchestrator.db.") from None
    if address.get_backend_name() == "sqlite":
        if not (path := Path(address.database or "")).is_file():
            raise ValidationError(f"The URL names the file {path}, which does not exist.")
        address = address.set(database=path.resolve().as_uri(), query={"mode": "ro", "uri": "true"})
    elif address.drivername == "postgresql":
        address = address.set(drivername="postgresql+psycopg2")
    identity = digest(repr([address.host, address.port, address.database, address.query.get("odbc_connect")]))[:16]
    try:
        with sqlalchemy.create_engine(address, poolclass=sqlalchemy.NullPool).connect() as connection:
            yield Database(connection, fernet, identity)
    except ModuleNotFoundError as error:
        raise ValidationError(f"This kind of database needs its driver: pip install {error.name}") from None
    except sqlalchemy.exc.SQLAlchemyError as error:
        cause = " ".join(str(getattr(error, "orig", error)).split())
        raise ValidationError(f"The database at the URL cannot be read: {mask(cause, address.password)}") from None
