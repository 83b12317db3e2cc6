"""Splits a trigger's state into one table for each concern, and gives batched events an outcome of their own."""

from datetime import UTC, datetime

from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

# For each new model, its fields with the names that they had in TriggerState.
PARTS = {
    "TriggerTimer": {
        "next_due": "next_due",
        "signature": "signature",
        "is_exhausted": "is_exhausted",
        "was_enabled": "was_enabled",
        "active_since": "awake_since",
        "jobs_without_progress": "jobs_in_vain",
        "back_off_until": "back_off_until",
    },
    "TriggerTotals": {"runs": "runs", "last_run": "last_run", "last_success": "last_success"},
    "TriggerHealth": {
        "failure": "failure",
        "last_error": "last_error",
        "retry_evaluation_at": "put_off_until",
        "failed_attempts": "failed_attempts",
        "failed_events": "failed_events",
        "failed_jobs": "failed_jobs",
        "job_error": "job_error",
    },
    "ScheduleProgress": {
        "fired_through": "fired_through",
        "moved_to": "moved_to",
        "moved_from": "moved_from",
        "occurrences": "ledger",
        "generation": "generation",
    },
}
OCCURRENCE_KEYS = {"had_turn": "fired", "owed": "upcoming"}
OLD_BATCHING_DUE_DATE = datetime(9999, 1, 1, tzinfo=UTC)
OLD_TICKS = ["robots.sweep", "queues.sweep", "triggers.watch_expectations"]


def split_state(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    states = list(apps.get_model("triggers", "TriggerState").objects.values())
    for state in states:
        state["ledger"] = {OCCURRENCE_KEYS.get(key, key): value for key, value in state["ledger"].items()}
    for name, fields in PARTS.items():
        model = apps.get_model("triggers", name)
        parts = [
            model(trigger_id=state["trigger_id"], **{new: state[old] for new, old in fields.items()})
            for state in states
        ]
        model.objects.bulk_create(parts, batch_size=500)


def mark_batching_events(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    events = apps.get_model("triggers", "Event").objects.filter(due_at=OLD_BATCHING_DUE_DATE)
    events.update(outcome="batching", due_at=models.F("at"))


def delete_old_ticks(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    """Beat stores its schedule, and would go on sending tasks that no longer exist."""
    apps.get_model("django_celery_beat", "PeriodicTask").objects.filter(name__in=OLD_TICKS).delete()


def trigger_field(related_name: str) -> "models.OneToOneField[models.Model]":
    return models.OneToOneField(
        "triggers.trigger", models.CASCADE, primary_key=True, related_name=related_name, serialize=False
    )


class Migration(migrations.Migration):
    dependencies = [("triggers", "0002_plain_names"), ("django_celery_beat", "0019_alter_periodictasks_options")]

    operations = [
        migrations.CreateModel(
            "TriggerTimer",
            [
                ("trigger", trigger_field("timer")),
                ("next_due", models.DateTimeField(db_index=True, null=True)),
                ("signature", models.CharField(default="", max_length=64)),
                ("is_exhausted", models.BooleanField(default=False)),
                ("was_enabled", models.BooleanField(default=False)),
                ("active_since", models.DateTimeField(null=True)),
                ("jobs_without_progress", models.PositiveIntegerField(default=0)),
                ("back_off_until", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            "TriggerTotals",
            [
                ("trigger", trigger_field("totals")),
                ("runs", models.PositiveBigIntegerField(default=0)),
                ("last_run", models.DateTimeField(null=True)),
                ("last_success", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            "TriggerHealth",
            [
                ("trigger", trigger_field("health")),
                ("failure", models.TextField(default="")),
                ("last_error", models.TextField(default="")),
                ("retry_evaluation_at", models.DateTimeField(null=True)),
                ("failed_attempts", models.PositiveSmallIntegerField(default=0)),
                ("failed_events", models.PositiveSmallIntegerField(default=0)),
                ("failed_jobs", models.PositiveIntegerField(default=0)),
                ("job_error", models.CharField(default="", max_length=64)),
            ],
        ),
        migrations.CreateModel(
            "ScheduleProgress",
            [
                ("trigger", trigger_field("progress")),
                ("fired_through", models.DateTimeField(null=True)),
                ("moved_to", models.DateTimeField(null=True)),
                ("moved_from", models.DateTimeField(null=True)),
                ("occurrences", models.JSONField(default=dict)),
                ("generation", models.PositiveIntegerField(default=0)),
            ],
        ),
        migrations.RunPython(split_state),
        migrations.DeleteModel("TriggerState"),
        migrations.RemoveConstraint("event", "only_waiting_and_failed_events_want_a_job"),
        migrations.AlterField(
            "event",
            "outcome",
            models.CharField(
                choices=[
                    ("started", "Started"),
                    ("queued", "Queued"),
                    ("waiting", "Waiting"),
                    ("batching", "Batching"),
                    ("skipped", "Skipped"),
                    ("failed", "Failed"),
                ],
                max_length=10,
            ),
        ),
        migrations.AddConstraint(
            "event",
            models.CheckConstraint(
                condition=models.Q(due_at__isnull=False, outcome__in=("waiting", "batching"))
                | models.Q(outcome="failed")
                | models.Q(due_at=None, outcome__in=["started", "queued", "skipped"]),
                name="only_waiting_and_failed_events_want_a_job",
            ),
        ),
        migrations.RunPython(mark_batching_events),
        migrations.RunPython(delete_old_ticks),
    ]
