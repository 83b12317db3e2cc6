"""Registers the base app's models and signal receivers."""

from django.apps import AppConfig
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created
from django.db.models.signals import post_migrate


class OrchestratorConfig(AppConfig):
    name = "orchestrator"
    verbose_name = "Administration"

    def ready(self) -> None:
        # Django allows models to be imported only from here on.
        from auditlog.registry import auditlog
        from django.contrib.auth.models import Group, User

        from orchestrator.db import lookups
        from orchestrator.editing import registry
        from orchestrator.editing.folders import FolderRules
        from orchestrator.models import Channel, Folder, Membership
        from orchestrator.services.setup import create_default_folder

        registry.register("folders", Folder, FolderRules())
        registry.register("channels", Channel)
        auditlog.register(User, exclude_fields=["password", "last_login"], m2m_fields={"groups"})
        auditlog.register(Group)
        auditlog.register(Membership)
        connection_created.connect(turn_off_jit)
        connection_created.connect(lookups.add_search_function)
        lookups.register()
        post_migrate.connect(create_default_folder, sender=self)


def turn_off_jit(connection: BaseDatabaseWrapper, **_: object) -> None:
    """With JIT, PostgreSQL spends seconds compiling the query of a list page, which then runs in milliseconds."""
    if connection.vendor == "postgresql":
        with connection.connection.cursor() as cursor:
            cursor.execute("SET jit = off")
