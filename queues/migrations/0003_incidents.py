import django.core.validators
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("orchestrator", "0004_incidents"),
        ("queues", "0002_help_texts"),
        ("robots", "0004_incidents"),
    ]

    operations = [
        migrations.CreateModel(
            name="QueueState",
            fields=[
                (
                    "queue",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="state",
                        serialize=False,
                        to="queues.queue",
                    ),
                ),
                ("failed_item_ids", models.JSONField(default=list)),
                ("paused_at", models.DateTimeField(null=True)),
                ("trials", models.PositiveIntegerField(default=0)),
                ("next_trial_at", models.DateTimeField(null=True)),
                ("trial_item_id", models.BigIntegerField(null=True)),
            ],
        ),
        migrations.AddField(
            model_name="item",
            name="incident",
            field=models.ForeignKey(
                db_index=False,
                editable=False,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="orchestrator.incident",
            ),
        ),
        migrations.AddField(
            model_name="queue",
            name="pause_after_failures",
            field=models.PositiveSmallIntegerField(
                default=10,
                help_text="Pause when this many items in a row fail for a system reason or are abandoned. 0 means never.",
                validators=[django.core.validators.MaxValueValidator(1000)],
            ),
        ),
        migrations.AddIndex(
            model_name="item",
            index=models.Index(
                condition=models.Q(("incident__isnull", False)), fields=["incident"], name="items_by_incident"
            ),
        ),
    ]
