from django.db import migrations, models

from orchestrator.db.rewording import RewordFields


class Migration(migrations.Migration):
    dependencies = [
        ("orchestrator", "0002_plain_names"),
    ]

    operations = [
        RewordFields(
            [
                migrations.AlterField(
                    model_name="channel",
                    name="by_default",
                    field=models.BooleanField(
                        default=True,
                        help_text="The channel gets all alerts of its folder, except those of triggers that name their own channels.",
                    ),
                ),
            ]
        )
    ]
