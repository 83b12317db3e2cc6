"""Takes and loads a consistent copy of the database, with the database's own tools. The server may be running."""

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
        _run_client("pg_dump", "--format=custom", f"--file={path}")
    else:
        with _open_sqlite(path) as copy:
            connection.connection.backup(copy)


def load(path: Path) -> None:
    if connection.vendor == "postgresql":
        _run_client("pg_restore", "--single-transaction", "--no-owner", "--no-privileges", str(path))
    else:
        with _open_sqlite(path) as copy:
            copy.backup(connection.connection)


@contextmanager
def _open_sqlite(path: Path) -> Iterator[sqlite3.Connection]:
    connection.ensure_connection()
    try:
        with closing(sqlite3.connect(path)) as copy:
            yield copy
    except sqlite3.Error as error:
        raise ValidationError(f"The database cannot be copied: {error}.") from None


def _run_client(program: str, *arguments: str) -> None:
    if not shutil.which(program):
        raise ValidationError(f"{program} is missing. Install PostgreSQL's client, no older than the server.")
    command = [program, "--no-password", f"--dbname={connection.settings_dict['NAME']}", *arguments]
    environment = os.environ | _libpq_environment()
    result = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace")
    if result.returncode:
        raise ValidationError(result.stderr.strip())


def _libpq_environment() -> dict[str, str]:
    """The login is passed in variables, because every user of the machine can read a command line."""
    database = connection.settings_dict
    variables = {variable: database[setting] for setting, variable in LIBPQ_VARIABLES.items()}
    for option, value in database["OPTIONS"].items():
        if option.startswith("ssl"):
            variables[f"PG{option.upper()}"] = value
    return {variable: str(value) for variable, value in variables.items() if value}
