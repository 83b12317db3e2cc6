from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("mailwatch", "0001_initial")]

    operations = [
        migrations.RenameField("cursor", "place", "location"),
        migrations.RenameField("cursor", "old_through", "last_old_uid"),
        migrations.RenameField("cursor", "asked_at", "baseline_requested_at"),
    ]
