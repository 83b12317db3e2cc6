"""Loads the stored databases of earlier releases. Run as a module, it stores one in the current format."""

import io
import os
import sqlite3
import sys
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import django
import time_machine
from django.core.management import call_command
from django.core.management.color import no_style
from django.db import connection, transaction
from django.db.migrations.executor import MigrationExecutor

FORMATS = Path(__file__).parents[1] / "operations" / "formats"
VAULT_KEY = "T25seSBmb3IgdGVzdHMsIGFuZCBubyBzZWNyZXQuLi4="
# SQLite stores values of these PostgreSQL types as integers.
FROM_SQLITE = {"boolean": bool, "interval": lambda microseconds: timedelta(microseconds=microseconds)}


def run_command(*arguments):
    """Runs a command in this process, and returns its output."""
    output = io.StringIO()
    call_command(*arguments, stdout=output)
    return output.getvalue()


def load(directory):
    """Loads a stored database into the empty one that Django is connected to."""
    with closing(sqlite3.connect(":memory:")) as stored:
        stored.executescript((directory / "database.sql").read_text("utf-8"))
        connection.ensure_connection()
        if connection.vendor == "sqlite":
            stored.backup(connection.connection)
        else:
            _copy_to_postgresql(stored)


def _copy_to_postgresql(stored):
    """Creates the tables by running the same migrations as the stored database has, and then copies its rows."""
    executor = MigrationExecutor(connection)
    applied = set(stored.execute("SELECT app, name FROM django_migrations"))
    plan = []
    for migration, backwards in executor.migration_plan(executor.loader.graph.leaf_nodes()):
        if (migration.app_label, migration.name) in applied:
            plan.append((migration, backwards))
    models = executor.migrate(None, plan).apps.get_models(include_auto_created=True)
    with transaction.atomic(), connection.cursor() as cursor:
        tables = sorted(set(connection.introspection.table_names()) - {"django_migrations"})
        cursor.execute(f"TRUNCATE {', '.join(tables)}")
        for table in tables:
            _copy_table(stored, cursor, table)
        for statement in connection.ops.sequence_reset_sql(no_style(), models):
            cursor.execute(statement)


def _copy_table(stored, cursor, table):
    cursor.execute("SELECT column_name, data_type FROM information_schema.columns WHERE table_name = %s", [table])
    column_types = dict(cursor.fetchall())
    columns = ", ".join(f'"{name}"' for name in column_types)
    placeholders = ", ".join(["%s"] * len(column_types))
    for row in stored.execute(f"SELECT {columns} FROM {table}"):
        values = list(map(_convert, column_types.values(), row))
        cursor.execute(f"INSERT INTO {table} ({columns}) VALUES ({placeholders})", values)


def _convert(column_type, value):
    if value is not None and column_type in FROM_SQLITE:
        return FROM_SQLITE[column_type](value)
    return value


def store(directory):
    # These can be imported only after django.setup().
    from django.contrib.auth.models import Permission

    from orchestrator.access.caller import Caller
    from orchestrator.db.blobs import Blob
    from orchestrator.editing.files import export
    from orchestrator.services.setup import prepare_database
    from robots.models import MaintenancePeriod
    from tests.support import everything
    from tests.support.world import World, trigger, utc
    from triggers.engine import intake

    with time_machine.travel(utc("2027-01-04 08:00"), tick=False) as traveller:
        prepare_database()
        everything.configure("old-")
        world = World(traveller)
        everything.live(world, "old-")
        world.tick(seconds=1)
        MaintenancePeriod.objects.create(name="Upgrade", is_whole_server=True, is_trusted=True)
        files = [intake.StoredFile("bytes.bin", Blob.store(bytes(range(256))))]
        intake.record(trigger("old-hook"), "waiting", {"body": "blåbær"}, files=files)
        world.tick(seconds=1)
    Permission.objects.all().delete()  # They would be a third of the file, and `migrate` creates them again.
    directory.mkdir()
    (directory / "export.yaml").write_bytes(export(Caller.command_line(), "yaml"))
    dump = "".join(f"{line}\n" for line in connection.connection.iterdump())
    (directory / "database.sql").write_text(dump, "utf-8")


if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    os.environ["ORCHESTRATOR_VAULT_KEYS"] = VAULT_KEY
    store(FORMATS / sys.argv[1])
