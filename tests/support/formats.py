"""Databases as earlier releases left them. Run as a module, it stores today's."""

import os
import sqlite3
import sys
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import django
import time_machine
from django.core.management.color import no_style
from django.db import connection, transaction
from django.db.migrations.executor import MigrationExecutor

FORMATS = Path(__file__).parents[1] / "operations" / "formats"
VAULT_KEY = "T25seSBmb3IgdGVzdHMsIGFuZCBubyBzZWNyZXQuLi4="
FROM_SQLITE = {"boolean": bool, "interval": lambda microseconds: timedelta(microseconds=microseconds)}


def load(folder):
    """Into the empty database that Django is connected to."""
    with closing(sqlite3.connect(":memory:")) as stored:
        stored.executescript((folder / "database.sql").read_text("utf-8"))
        connection.ensure_connection()
        if connection.vendor == "sqlite":
            stored.backup(connection.connection)
        else:
            _copy_to_postgresql(stored)


def _copy_to_postgresql(stored):
    executor = MigrationExecutor(connection)
    applied = set(stored.execute("SELECT app, name FROM django_migrations"))
    whole_plan = executor.migration_plan(executor.loader.graph.leaf_nodes())
    state = executor.migrate(None, [step for step in whole_plan if (step[0].app_label, step[0].name) in applied])
    with transaction.atomic(), connection.cursor() as cursor:
        tables = sorted(set(connection.introspection.table_names()) - {"django_migrations"})
        cursor.execute(f"TRUNCATE {', '.join(tables)}")
        for table in tables:
            cursor.execute(
                "SELECT column_name, data_type FROM information_schema.columns WHERE table_name = %s", [table]
            )
            types = dict(cursor.fetchall())
            columns, places = ", ".join(f'"{name}"' for name in types), ", ".join(["%s"] * len(types))
            for row in stored.execute(f"SELECT {columns} FROM {table}"):
                values = [
                    FROM_SQLITE[kind](value) if kind in FROM_SQLITE and value is not None else value
                    for kind, value in zip(types.values(), row, strict=True)
                ]
                cursor.execute(f"INSERT INTO {table} ({columns}) VALUES ({places})", values)
        for statement in connection.ops.sequence_reset_sql(
            no_style(), state.apps.get_models(include_auto_created=True)
        ):
            cursor.execute(statement)


def store(folder):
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
        everything.live(world := World(traveller), "old-")
        world.tick(seconds=1)
        MaintenancePeriod.objects.create(name="Upgrade", is_whole_server=True, is_trusted=True)
        files = [intake.StoredFile("bytes.bin", Blob.store(bytes(range(256))))]
        intake.record(trigger("old-hook"), "waiting", {"body": "blåbær"}, files=files)
        world.tick(seconds=1)
    Permission.objects.all().delete()  # A third of the lines, and each migration makes them anew.
    folder.mkdir()
    (folder / "export.yaml").write_bytes(export(Caller.command_line(), "yaml"))
    (folder / "database.sql").write_text("".join(f"{line}\n" for line in connection.connection.iterdump()), "utf-8")


if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    os.environ["ORCHESTRATOR_VAULT_KEYS"] = VAULT_KEY
    store(FORMATS / sys.argv[1])
