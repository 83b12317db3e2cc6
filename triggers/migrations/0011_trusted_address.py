from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("triggers", "0010_only_if_and_refused_calls"),
    ]

    operations = [
        # It is not known who entered the stored addresses, and they must keep working.
        migrations.AddField(
            model_name="connection",
            name="is_trusted",
            field=models.BooleanField(default=True, editable=False),
        ),
        # Django keeps no default in the database, so the default for new rows changes only the model.
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterField(
                    model_name="connection", name="is_trusted", field=models.BooleanField(default=False, editable=False)
                )
            ]
        ),
    ]
