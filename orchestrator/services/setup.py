"""What happens on first use, and after an upgrade."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from django.contrib.auth.models import User
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from filelock import FileLock

from orchestrator.db import schema
from orchestrator.db.locks import exclusive, lock_number
from orchestrator.vault.fields import encrypted_fields
from orchestrator.vault.keys import private_home, vault


@contextmanager
def _one_server_at_a_time() -> Iterator[None]:
    if connection.vendor != "postgresql":
        with FileLock(private_home() / "setup.lock"):
            yield
        return
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_lock(%s)", [lock_number("setup")])
        try:
            yield
        finally:
            cursor.execute("SELECT pg_advisory_unlock(%s)", [lock_number("setup")])


def has_pending_migrations() -> bool:
    executor = MigrationExecutor(connection)
    return bool(executor.migration_plan(executor.loader.graph.leaf_nodes()))


def prepare_database() -> None:
    private_home()
    with _one_server_at_a_time():
        schema.refuse_newer(schema.applied())
        if has_pending_migrations():
            if connection.vendor == "sqlite":
                with connection.cursor() as cursor:
                    cursor.execute("PRAGMA journal_mode=WAL")
            call_command("migrate", verbosity=0, skip_checks=True)


def check_vault_key() -> None:
    """Reading a secret raises if the key is wrong. Better now than in the first job that needs one."""
    vault()
    for field in encrypted_fields():
        if field.editable:
            field.model._base_manager.exclude(**{field.name: ""}).values_list(field.name).first()


def create_administrator() -> str | None:
    """The password of the user `admin`, if it got one just now."""
    with exclusive("administrator"):
        administrators = User.objects.filter(is_superuser=True)
        if any(user.has_usable_password() for user in administrators):
            return None
        user, password = administrator(), secrets.token_urlsafe(12)
        user.set_password(password)
        user.save()
        return password


def ensure_administrator() -> None:
    """For `changepassword`, where a password that is printed would end up in a log."""
    with exclusive("administrator"):
        if not User.objects.filter(is_superuser=True).exists():
            administrator()


def administrator() -> User:
    """Without a password until `up` can show one, so that `token admin` works on a home never used."""
    return User.objects.filter(username="admin").first() or User.objects.create_superuser("admin")
