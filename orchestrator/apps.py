from typing import Any

from django.apps import AppConfig
from django.core.management.color import no_style
from django.db import connection
from django.db.backends.signals import connection_created
from django.db.models.signals import post_migrate


class OrchestratorConfig(AppConfig):
    name = "orchestrator"
    verbose_name = "Administration"

    def ready(self) -> None:
        from auditlog.registry import auditlog
        from django.contrib.auth.models import Group, User

        from orchestrator.editing import registry
        from orchestrator.editing.folders import FolderRules
        from orchestrator.models import Channel, Folder, Membership

        registry.register("folders", Folder, FolderRules())
        registry.register("channels", Channel)
        auditlog.register(User, exclude_fields=["password", "last_login"], m2m_fields={"groups"})
        auditlog.register(Group)
        auditlog.register(Membership)
        connection_created.connect(turn_off_jit)
        post_migrate.connect(create_default_folder, sender=self)


def turn_off_jit(connection: Any, **_: Any) -> None:
    """PostgreSQL would spend seconds compiling the query of a list that then takes milliseconds."""
    if connection.vendor == "postgresql":
        with connection.connection.cursor() as cursor:
            cursor.execute("SET jit = off")


def create_default_folder(**_: Any) -> None:
    from orchestrator.access.models import DEFAULT_FOLDER_NAME, Folder
    from orchestrator.config.models import DEFAULT_FOLDER_ID

    if Folder.objects.get_or_create(pk=DEFAULT_FOLDER_ID, defaults={"name": DEFAULT_FOLDER_NAME})[1]:
        with connection.cursor() as cursor:
            for statement in connection.ops.sequence_reset_sql(no_style(), [Folder]):
                cursor.execute(statement)
