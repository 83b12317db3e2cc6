from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("mailwatch", "0004_edits_and_senders"),
    ]

    operations = [
        # It is not known who entered the stored addresses, and they must keep working.
        migrations.AddField(
            model_name="mailbox",
            name="is_trusted",
            field=models.BooleanField(default=True, editable=False),
        ),
        # Django keeps no default in the database, so the default for new rows changes only the model.
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterField(
                    model_name="mailbox", name="is_trusted", field=models.BooleanField(default=False, editable=False)
                )
            ]
        ),
    ]
