from django.db import migrations

from orchestrator.db.renaming import DEPENDENCIES, keep_references


class Migration(migrations.Migration):
    dependencies = [("triggers", "0003_split_state"), *DEPENDENCIES]

    operations = [
        migrations.RenameModel("WatchedFolder", "WatchedDirectory"),
        migrations.RenameField("watcheddirectory", "baseline_is_for_subfolders", "baseline_is_for_subdirectories"),
        migrations.RenameField("watcheddirectory", "unlisted", "pending_baselines"),
        migrations.RenameField("watcheddirectory", "root_id", "root_inode"),
        migrations.RenameField("watchedfile", "folder", "directory"),
        migrations.RenameField("watchedfile", "seen", "seen_version"),
        migrations.RenameField("watchedfile", "settled", "stable_version"),
        migrations.RenameField("watchedfile", "fired", "handled_version"),
        migrations.RenameField("watchedfile", "firings", "event_count"),
        migrations.RenameField("watchedfile", "is_away", "is_unreachable"),
        migrations.RenameField("snapshot", "followers", "triggers_with_baseline"),
        keep_references("triggers.watchedfolder", "triggers.watcheddirectory"),
    ]
