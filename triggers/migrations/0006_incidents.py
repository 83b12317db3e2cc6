import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("orchestrator", "0004_incidents"),
        ("queues", "0003_incidents"),
        ("robots", "0004_incidents"),
        ("triggers", "0005_help_texts"),
    ]

    operations = [
        migrations.AddField(
            model_name="event",
            name="incident",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="orchestrator.incident",
            ),
        ),
        migrations.AddField(
            model_name="event",
            name="is_incomplete",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="event",
            name="replay_of",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="replays",
                to="triggers.event",
            ),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(
                condition=models.Q(("replay_of__isnull", False)), fields=["replay_of"], name="events_by_original"
            ),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(
                condition=models.Q(("incident__isnull", False)), fields=["incident"], name="events_by_incident"
            ),
        ),
    ]
