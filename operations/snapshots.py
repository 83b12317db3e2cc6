"""One consistent copy of a database that is in use, made and read by the database's own tools."""

import os
import shutil
import sqlite3
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from django.core.exceptions import ValidationError
from django.db import connection

LIBPQ_VARIABLES = {"HOST": "PGHOST", "PORT": "PGPORT", "USER": "PGUSER", "PASSWORD": "PGPASSWORD"}


def take(path: Path) -> None:
    if connection.vendor == "postgresql":
        _run("pg_dump", "--format=custom", f"--file={path}")
    else:
        with _sqlite_file(path) as copy:
            connection.connection.backup(copy)


def load(path: Path) -> None:
    if connection.vendor == "postgresql":
        _run("pg_restore", "--single-transaction", "--no-owner", "--no-privileges", str(path))
    else:
        with _sqlite_file(path) as copy:
            copy.backup(connection.connection)


@contextmanager
def _sqlite_file(path: Path) -> Iterator[sqlite3.Connection]:
    connection.ensure_connection()
    try:
        with closing(sqlite3.connect(path)) as copy:
            yield copy
    except sqlite3.Error as error:
        raise ValidationError(f"The database cannot be copied: {error}.") from None


def _run(program: str, *arguments: str) -> None:
    if not shutil.which(program):
        raise ValidationError(f"{program} is missing. Install PostgreSQL's client, no older than the server.")
    database = connection.settings_dict
    # In the environment, since anybody on the machine can read a command line.
    given = {variable: database[name] for name, variable in LIBPQ_VARIABLES.items()}
    given |= {f"PG{name.upper()}": value for name, value in database["OPTIONS"].items() if name.startswith("ssl")}
    environment = os.environ | {name: str(value) for name, value in given.items() if value}
    command = [program, "--no-password", f"--dbname={database['NAME']}", *arguments]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace")
    if result.returncode:
        raise ValidationError(result.stderr.strip())
