"""A database of an earlier release is taken over whole, and one of a later release is refused.

Each folder in formats/ has a database as one release left it, and its export. Never change one: if a test fails on
it, a migration is missing, or one that was released has been edited. When a release has new migrations, add its own:

    python -m tests.support.formats 0002
"""

import hashlib
import io
import json
import shutil
import sys
import zipfile
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from django.contrib.contenttypes.models import ContentType
from django.core.management import CommandError, call_command
from django.db import connection

import operations.migrations
from operations.doctor import examine
from orchestrator.models import Blob, Channel
from orchestrator.vault import keys
from queues.models import Item
from robots import logs
from robots.models import Asset, Job, MaintenancePeriod, RobotState
from tests.support import formats
from tests.support.waiting import free_port
from tests.support.world import Api, apply, events, jobs, trigger
from triggers.engine import intake

STORED = sorted(formats.FORMATS.iterdir())
NEXT_MIGRATION = """
from django.db import migrations

class Migration(migrations.Migration):
    dependencies = [("operations", {latest!r})]
    operations = [migrations.RunSQL({sql!r})]
"""


@pytest.fixture
def new_database(request, django_db_setup, django_db_blocker, tmp_path_factory, monkeypatch):
    """Connects Django to an empty database, since these tests do their own migrating."""

    def use(name):
        connection.close()
        connection.settings_dict["NAME"] = name
        ContentType.objects.clear_cache()
        keys.vault.cache_clear()

    def new():
        if connection.vendor == "sqlite":
            return use(tmp_path_factory.mktemp("upgrade") / "orchestrator.db")
        return use(urlsplit(request.getfixturevalue("postgres").new_database()).path[1:])

    monkeypatch.setenv("ORCHESTRATOR_VAULT_KEYS", formats.VAULT_KEY)
    usual = connection.settings_dict["NAME"]
    with django_db_blocker.unblock():
        yield new
        use(usual)


@pytest.fixture
def committing_db(request, new_database):
    """What `world` lives in."""
    new_database()
    formats.load(folder := getattr(request, "param", STORED[-1]))
    return folder


@pytest.fixture
def install_next_release(settings, tmp_path, monkeypatch):
    def install(sql="CREATE TABLE novelty (id integer)"):
        package = shutil.copytree(Path(operations.migrations.__file__).parent, tmp_path / "next_release")
        latest = max(package.glob("0*.py")).stem
        (package / "9999_novelty.py").write_text(NEXT_MIGRATION.format(latest=latest, sql=sql))
        monkeypatch.syspath_prepend(tmp_path)
        settings.MIGRATION_MODULES = {"operations": "next_release"}

    yield install
    for name in [name for name in sys.modules if name.startswith("next_release")]:
        sys.modules.pop(name, None)


def command(*arguments):
    call_command(*arguments, stdout=(output := io.StringIO()))
    return output.getvalue()


@pytest.mark.parametrize("committing_db", STORED, indirect=True, ids=lambda folder: folder.name)
def test_a_stored_database_is_whole_after_an_upgrade_and_goes_on_where_it_was(committing_db, world):
    world.jump("2027-01-04 08:00:30")
    api = Api(command("token", "admin").strip())  # Any command migrates first.

    assert not apply((committing_db / "export.yaml").read_text("utf-8"))
    assert (
        Asset.objects.get().password == trigger("old-hook").secret == trigger("old-mail").mailbox.password == "hunter2"
    )
    assert Channel.objects.get().url.endswith("/hunter2")
    assert [hashlib.sha256(b"".join(blob.chunks())).hexdigest() == blob.sha256 for blob in Blob.objects.all()] == [
        True
    ] * 7
    assert [(job.status, logs.read(job)[0]) for job in jobs()] == [("failed", b"old-log"), ("running", b"old-log")]
    assert api.get("/jobs/1/files/old-shot.png") == "old-"
    assert [item.status for item in Item.objects.order_by("pk")] == ["abandoned", "in_progress", "new"]
    assert intake.record(trigger("old-hook"), "waiting", {}) is None

    RobotState.objects.update(is_connected=False)
    robot = world.robot("old-robot")
    world.tick(seconds=1)
    assert not robot.take()
    api.post(f"/holds/{MaintenancePeriod.objects.get(name='Upgrade').pk}/end")
    world.tick(seconds=1)
    [job] = robot.take()
    [event] = robot.orders[job]["events"]
    assert (event["key"], event["data"]) == ("waiting", {"body": "blåbær"})
    assert robot.request("GET", f"/jobs/{job}/files/{event['files'][0]['blob']}").getvalue() == bytes(range(256))
    robot.finish(job)

    world.tick("2027-01-04 22:00")
    world.tick(seconds=1)
    assert [event.outcome for event in events("old-cron")] == ["started"]
    assert len(jobs(origin_name="old-hook")) == 3


def test_a_backup_of_an_older_release_is_migrated_and_held(world, new_database, install_next_release, tmp_path):
    install_next_release()
    command("backup", backup := tmp_path / "backup.zip")
    assert "novelty" not in connection.introspection.table_names()
    new_database()
    output = command("restore", backup)
    assert "novelty" in connection.introspection.table_names()
    assert f"/holds/{MaintenancePeriod.objects.get(name__startswith='Restored', is_whole_server=True).pk}/end" in output


def test_a_restore_whose_migration_fails_is_held_all_the_same(world, new_database, install_next_release, tmp_path):
    command("token", "admin")
    MaintenancePeriod.objects.get().delete()
    world.tick(seconds=3)
    assert Job.objects.filter(status="pending").exclude(offered_to=None).exists()
    command("backup", backup := tmp_path / "backup.zip")
    new_database()
    install_next_release("DROP TABLE what_is_not_there")
    with pytest.raises(Exception, match="what_is_not_there"):
        command("restore", backup)
    assert MaintenancePeriod.objects.get().is_in_force
    assert not Job.objects.filter(status="pending").exclude(offered_to=None).exists()


def test_what_a_newer_release_has_migrated_is_refused(
    world, new_database, install_next_release, settings, tmp_path, monkeypatch
):
    monkeypatch.setattr("orchestrator.services.supervisor.supervise", lambda *_, **__: pytest.fail("It started."))
    install_next_release()
    command("token", "admin")
    settings.MIGRATION_MODULES = {}
    refusal = pytest.raises(CommandError, match=r"by a newer release .* it has operations\.9999_novelty")
    for arguments in (["export"], ["up", "--port", free_port()]):
        with refusal:
            command(*arguments)
    assert [text for text, advice in examine() if advice] == ["The database is of a newer version."]
    command("backup", backup := tmp_path / "backup.zip")
    new_database()
    with refusal:
        command("restore", backup)
    assert not connection.introspection.table_names()


def test_a_backup_is_not_taken_with_a_key_that_does_not_open_it(world, monkeypatch, tmp_path):
    command("token", "admin")
    monkeypatch.delenv("ORCHESTRATOR_VAULT_KEYS")
    keys.vault.cache_clear()
    with pytest.raises(CommandError, match="cannot open the stored secrets"):
        command("backup", tmp_path / "backup.zip", "--with-keys")
    assert not list(tmp_path.iterdir())


def test_an_archive_with_another_manifest_is_refused(new_database, tmp_path):
    with zipfile.ZipFile(other := tmp_path / "other.zip", "w") as archive:
        archive.writestr("manifest.json", "{}")
        archive.writestr("database", "")
    new_database()
    with pytest.raises(CommandError, match="not a whole backup"):
        command("restore", other)


def test_a_backup_with_something_else_for_a_database_is_refused(new_database, tmp_path):
    new_database()
    manifest = {
        "version": "1",
        "database": connection.vendor,
        "taken_at": "",
        "key_check": keys.vault().encrypt(b"").decode(),
    }
    with zipfile.ZipFile(backup := tmp_path / "backup.zip", "w") as archive:
        archive.writestr("manifest.json", json.dumps(manifest))
        archive.writestr("database", "junk" * 1000)
    with pytest.raises(CommandError, match=r"not a database|not appear to be a valid archive"):
        command("restore", backup)
    assert not connection.introspection.table_names()
