"""Helps migrations that rename a model, or move it to another app."""

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

# A migration that uses `keep_references` must depend on these.
DEPENDENCIES = [("contenttypes", "0002_remove_content_type_name"), ("auth", "0012_alter_user_first_name_max_length")]


def keep_references(old: str, new: str) -> migrations.RunPython:
    """Moves a model's audit entries and permissions to its new label, such as "robots.maintenanceperiod".

    Both refer to the model's content type. Django renames that only within an app, and never renames permissions.
    """
    old_app, old_name = old.split(".")
    new_app, new_name = new.split(".")

    def rename(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
        content_types = apps.get_model("contenttypes", "ContentType").objects
        content_types.filter(app_label=old_app, model=old_name).update(app_label=new_app, model=new_name)
        content_types.clear_cache()
        permissions = apps.get_model("auth", "Permission").objects
        model_permissions = permissions.filter(content_type__app_label=new_app, content_type__model=new_name)
        for action in ("add", "change", "delete", "view"):
            model_permissions.filter(codename=f"{action}_{old_name}").update(codename=f"{action}_{new_name}")

    return migrations.RunPython(rename)
