"""Which release a database is of, as its migrations tell."""

from collections.abc import Iterable

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder

from worker.protocol.version import VERSION


def applied() -> list[tuple[str, str]]:
    """Only our own, since libraries rename and drop theirs."""
    return sorted(key for key in MigrationRecorder(connection).applied_migrations() if key[0] in settings.PRODUCT_APPS)


def refuse_newer(migrations: Iterable[tuple[str, str]]) -> None:
    """Django ignores migrations that it does not know, and would run on tables that it does not understand."""
    ours = MigrationLoader(None).disk_migrations
    known = {*ours, *(key for migration in ours.values() for key in migration.replaces)}
    if unknown := sorted(set(migrations) - known):
        raise ImproperlyConfigured(
            f"The database was migrated by a newer release than this one, {VERSION}: it has {'.'.join(unknown[-1])}. "
            "Install that release, or restore a backup from before the upgrade."
        )
