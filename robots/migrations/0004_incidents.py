import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("orchestrator", "0004_incidents"),
        ("robots", "0003_help_texts"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name="job",
            name="end_requested_by",
            field=models.CharField(default="", max_length=200),
        ),
        migrations.AddField(
            model_name="job",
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
            model_name="job",
            name="is_manual_repeat",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="job",
            name="is_unreported",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="job",
            name="is_withdrawn",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="job",
            name="no_parallel",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(model_name="job", name="is_replayed", field=models.BooleanField(default=False)),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("incident__isnull", False)), fields=["incident"], name="jobs_by_incident"
            ),
        ),
    ]
