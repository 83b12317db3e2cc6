"""The migration triggers.0003_split_state loses nothing of a database in format 0001."""

from dataclasses import asdict
from datetime import timedelta
from urllib.parse import urlsplit

import pytest
from django.contrib.contenttypes.models import ContentType
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from tests.support import formats
from tests.support.world import utc
from triggers.schedule.occurrences import FiredOccurrences

BEFORE = ("triggers", "0002_plain_names")
AFTER = ("triggers", "0003_split_state")
BEAT = ("django_celery_beat", "0019_alter_periodictasks_options")

OLD_LEDGER = {
    "rule": "0123456789abcdef",
    "had_turn": {"2026-12-25": "2026-12-23T09:00:00+00:00"},
    "owed": {"2027-01-25": "2027-01-25T09:00:00+00:00"},
    "ruled_out": {"2026-12-28T09:00:00+00:00": "It was brought forward with Set next run."},
}
NEW_OCCURRENCES = {
    "rule": OLD_LEDGER["rule"],
    "fired": OLD_LEDGER["had_turn"],
    "upcoming": OLD_LEDGER["owed"],
    "ruled_out": OLD_LEDGER["ruled_out"],
}
# Each old column, with the model and field that it moves to, and a value that no other column has.
COLUMNS = {
    "next_due": ("TriggerTimer", "next_due", utc("2027-02-01 01:00")),
    "signature": ("TriggerTimer", "signature", "a signature"),
    "is_exhausted": ("TriggerTimer", "is_exhausted", True),
    "was_enabled": ("TriggerTimer", "was_enabled", True),
    "awake_since": ("TriggerTimer", "active_since", utc("2027-02-02 02:00")),
    "jobs_in_vain": ("TriggerTimer", "jobs_without_progress", 3),
    "back_off_until": ("TriggerTimer", "back_off_until", utc("2027-02-03 03:00")),
    "runs": ("TriggerTotals", "runs", 2**40),
    "last_run": ("TriggerTotals", "last_run", utc("2027-02-04 04:00")),
    "last_success": ("TriggerTotals", "last_success", utc("2027-02-05 05:00:00.123456")),
    "failure": ("TriggerHealth", "failure", "Why it has failed."),
    "last_error": ("TriggerHealth", "last_error", "Blåbær were not found."),
    "put_off_until": ("TriggerHealth", "retry_evaluation_at", utc("2027-02-06 06:00")),
    "failed_attempts": ("TriggerHealth", "failed_attempts", 5),
    "failed_events": ("TriggerHealth", "failed_events", 7),
    "failed_jobs": ("TriggerHealth", "failed_jobs", 11),
    "job_error": ("TriggerHealth", "job_error", "a digest"),
    "fired_through": ("ScheduleProgress", "fired_through", utc("2027-02-07 07:00")),
    "moved_to": ("ScheduleProgress", "moved_to", utc("2027-02-08 08:00")),
    "moved_from": ("ScheduleProgress", "moved_from", utc("2027-02-09 09:00")),
    "generation": ("ScheduleProgress", "generation", 13),
    "ledger": ("ScheduleProgress", "occurrences", OLD_LEDGER),
}
KEPT_TICKS = {
    "triggers.tick",
    "triggers.send_polls",
    "triggers.watch_queues",
    "robots.watch",
    "alerts.deliver",
    "operations.prune",
}
REMOVED_TICKS = {"triggers.watch_expectations", "queues.sweep", "robots.sweep"}


def migrate_to(target):
    """Returns the models as they are after that migration."""
    executor = MigrationExecutor(connection)
    executor.migrate([target])
    return executor.loader.project_state([target, BEAT]).apps


def connect_to(database_name):
    connection.close()
    connection.settings_dict["NAME"] = database_name
    ContentType.objects.clear_cache()


@pytest.fixture
def old_apps(request, django_db_setup, django_db_blocker, tmp_path):
    """Connects Django to a copy of the stored database, migrated to just before the split."""
    if connection.vendor == "sqlite":
        database_name = tmp_path / "orchestrator.db"
    else:
        url = request.getfixturevalue("postgres").new_database()
        database_name = urlsplit(url).path.removeprefix("/")
    usual_name = connection.settings_dict["NAME"]
    with django_db_blocker.unblock():
        connect_to(database_name)
        try:
            formats.load(formats.FORMATS / "0001")
            yield migrate_to(BEFORE)
        finally:
            connect_to(usual_name)


def test_every_column_of_every_trigger_is_carried_over(old_apps):
    states = old_apps.get_model("triggers", "TriggerState").objects
    assert set(states.values().first()) == {"trigger_id", *COLUMNS}
    filled = states.filter(trigger__name="old-cron")
    assert filled.update(**{column: value for column, (_, _, value) in COLUMNS.items()}) == 1
    # Both booleans are true in that row. The stored rows, where they differ, show that they are not swapped.
    assert states.filter(was_enabled=True, is_exhausted=False).exists()
    expected = {state["trigger_id"]: state for state in states.values()}
    expected[filled.get().pk]["ledger"] = NEW_OCCURRENCES

    new_apps = migrate_to(AFTER)

    for column, (model_name, field, _) in COLUMNS.items():
        new_values = dict(new_apps.get_model("triggers", model_name).objects.values_list("trigger_id", field))
        assert new_values == {trigger_id: state[column] for trigger_id, state in expected.items()}, column
    # The schedule's code must be able to read what the migration has written.
    assert asdict(FiredOccurrences(**NEW_OCCURRENCES)) == NEW_OCCURRENCES
    assert "triggers_triggerstate" not in connection.introspection.table_names()


def test_only_an_event_that_was_due_in_9999_becomes_a_batching_event(old_apps):
    old_events = old_apps.get_model("triggers", "Event").objects
    batched = old_events.get(key="waiting")
    batched.pk = None
    batched.key = "batched"
    batched.at -= timedelta(minutes=5)
    batched.due_at = utc("9999-01-01 00:00")
    batched.save()
    expected = {event["id"]: event for event in old_events.values()}
    expected[batched.pk] |= {"outcome": "batching", "due_at": batched.at}

    new_events = migrate_to(AFTER).get_model("triggers", "Event").objects

    assert {event["id"]: event for event in new_events.values()} == expected
    assert new_events.get(key="waiting").outcome == "waiting"


def test_only_the_ticks_whose_tasks_are_gone_are_removed_from_the_stored_schedule(old_apps):
    interval = old_apps.get_model("django_celery_beat", "IntervalSchedule").objects.create(every=1, period="seconds")
    for name in KEPT_TICKS | REMOVED_TICKS:
        old_apps.get_model("django_celery_beat", "PeriodicTask").objects.create(name=name, task=name, interval=interval)

    ticks = migrate_to(AFTER).get_model("django_celery_beat", "PeriodicTask").objects

    assert set(ticks.values_list("name", flat=True)) == KEPT_TICKS
