"""Lets a file trigger remember what it needs to survive an edit, and to notice a file that is still being written."""

import django.db.models.deletion
import django.utils.timezone
from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def fill_directories(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    for directory in apps.get_model("triggers", "WatchedDirectory").objects.select_related("trigger"):
        trigger = directory.trigger
        directory.settings = {
            "path": trigger.path,
            "recursive": trigger.recursive,
            "include": trigger.include,
            "exclude": trigger.exclude,
            "when": trigger.when,
            "allow_empty": trigger.allow_empty,
            "removes_files": trigger.after != "leave",
        }
        # When the watching began was not stored. These are the earliest traces of it.
        traces = [
            directory.last_data_at,
            directory.baseline_from,
            directory.files.aggregate(first=models.Min("seen_since"))["first"],
            trigger.events.aggregate(first=models.Min("at"))["first"],
        ]
        directory.watched_since = min(filter(None, traces))
        if directory.baseline_from and directory.baseline_follows_edit:
            # `recursive` was changed while the directory could not be listed.
            directory.edits = [{"at": directory.baseline_from.isoformat(), "settings": directory.settings}]
            directory.settings = directory.settings | {"recursive": not trigger.recursive}
            directory.baseline_from = None
        directory.save()
        # The files of the baseline were seen at the very beginning.
        later_files = directory.files.filter(seen_since__gt=directory.watched_since)
        later_files.filter(handled_version="").exclude(stable_version="").update(missed_creation=True)


class Migration(migrations.Migration):
    dependencies = [("triggers", "0007_webhook_key_and_reference")]

    operations = [
        migrations.RemoveField("watcheddirectory", "path"),
        migrations.RemoveField("watcheddirectory", "is_recursive"),
        migrations.RenameField("watcheddirectory", "baseline_is_for_subdirectories", "baseline_follows_edit"),
        migrations.AddField(
            "watcheddirectory",
            "watched_since",
            models.DateTimeField(default=django.utils.timezone.now),
            preserve_default=False,
        ),
        migrations.AddField("watcheddirectory", "settings", models.JSONField(default=dict), preserve_default=False),
        migrations.AddField("watcheddirectory", "edits", models.JSONField(default=list)),
        migrations.AddField("watcheddirectory", "real_path", models.TextField(default="")),
        migrations.AddField("watchedfile", "former_root", models.TextField(default="")),
        migrations.AddField("watchedfile", "missed_creation", models.BooleanField(default=False)),
        migrations.AddField("watchedfile", "missed_change", models.BooleanField(default=False)),
        migrations.AddField("watchedfile", "pending_type", models.CharField(default="", max_length=10)),
        migrations.AddField("watchedfile", "is_unseen", models.BooleanField(default=False)),
        migrations.AddField("watchedfile", "is_open", models.BooleanField(default=False)),
        migrations.AddField("watchedfile", "taken_size", models.BigIntegerField(null=True)),
        migrations.AddField("watchedfile", "taken_tail", models.CharField(default="", max_length=64)),
        migrations.CreateModel(
            name="MovedFile",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("os_path", models.BinaryField()),
                ("size", models.BigIntegerField()),
                ("tail", models.CharField(max_length=64)),
                ("moved_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "directory",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="moved_files",
                        to="triggers.watcheddirectory",
                    ),
                ),
            ],
        ),
        migrations.RunPython(fill_directories),
    ]
