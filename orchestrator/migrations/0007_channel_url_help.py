from django.db import migrations

import orchestrator.vault.fields
from orchestrator.db.rewording import RewordFields


class Migration(migrations.Migration):
    dependencies = [
        ("orchestrator", "0006_submissions"),
    ]

    operations = [
        RewordFields(
            [
                migrations.AlterField(
                    model_name="channel",
                    name="url",
                    field=orchestrator.vault.fields.SecretField(
                        help_text="A webhook's address from Teams or Slack, or mail addresses, as in mailto:ops@example.com. Only an administrator may enter another Apprise URL, such as jsons://example.com/path.",
                        verbose_name="URL",
                    ),
                )
            ]
        ),
    ]
