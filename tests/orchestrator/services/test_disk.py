"""The server's disk runs out of space."""

from unittest.mock import Mock

import pytest
from django.db import OperationalError, connection

from operations.doctor import run_checks
from orchestrator.services import disk
from tests.support.disks import GB, file_size_limit, free_space
from tests.support.world import events, open_incidents
from worker.disk import MB


@pytest.fixture
def sqlite_only():
    if connection.vendor != "sqlite":
        pytest.skip("The server cannot see the disk of PostgreSQL.")


def call_webhook(client):
    return client.post("/hooks/t", "{}", content_type="application/json", headers={"Authorization": "Bearer s3cret"})


def test_low_space_has_one_incident_until_there_is_enough_again(world, alerts):
    for free in (900 * MB, 1100 * MB, 800 * MB):
        with free_space(free):
            world.tick(seconds=2)
    [incident] = open_incidents()
    assert (incident.kind, incident.folder_id) == ("disk_low", None)
    assert len(alerts) == 1
    with free_space(2 * GB):
        world.tick(seconds=2)
    assert not open_incidents()


def test_a_small_disk_that_is_mostly_empty_is_not_low(world):
    with free_space(300 * MB, total=500 * MB):
        world.tick()
    assert not open_incidents()


def test_a_disk_with_space_that_takes_no_file_is_a_problem(tmp_path):
    with file_size_limit(0):
        problem = disk.Disk.of(tmp_path).problem()
    assert problem == f"Nothing can be written to {tmp_path}: File too large."


def test_a_full_disk_frees_the_reserve_and_refuses_webhooks_but_not_results(sqlite_only, world, given, client, run):
    robot = given("webhook: {secret: s3cret}")
    reserve = disk.database_disk().directory / disk.RESERVE_FILE
    with free_space(50 * GB):
        world.tick()
    assert reserve.stat().st_size == disk.RESERVE_SIZE
    run()
    with free_space(0):
        world.tick()
        assert not reserve.exists()
        response = call_webhook(client)
        assert (response.status_code, response["Retry-After"], events()) == (503, "30", [])
        assert robot.work()
    with free_space(50 * GB):
        assert call_webhook(client).status_code == 202


@pytest.mark.parametrize("error", [OperationalError("database or disk is full"), OSError(28, "No space left")])
def test_a_write_that_fails_gives_503_in_every_view(world, given, client, admin_client, monkeypatch, error):
    given("webhook: {secret: s3cret}")
    monkeypatch.setattr("triggers.engine.events.Event.save", Mock(side_effect=error))
    assert call_webhook(client).status_code == 503

    monkeypatch.setattr("robots.admin.robots.Fleet", Mock(side_effect=error))
    page = admin_client.get("/admin/robots/robot/")
    assert (page.status_code, page["Content-Type"]) == (503, "text/html; charset=utf-8")


def test_doctor_names_the_full_disk_and_does_not_blame_the_services(world, settings):
    with free_space(0):
        problems = [text for text, advice in run_checks() if advice]
    assert problems[0] == f"The disk of {settings.HOME} is full."
    if connection.vendor == "sqlite":
        assert not any("is not running" in text for text in problems)
