"""A service that is down is noticed by the others, and alerts still go out."""

import threading
from datetime import timedelta

import pytest
from django.utils import timezone

from orchestrator.incidents import sending
from orchestrator.models import ServiceHeartbeat
from orchestrator.services.monitor import Watcher
from tests.support.world import open_incidents

SERVICES = ["web", "beat", "clock", "poll"]


@pytest.mark.parametrize(
    ("service", "label"),
    [("poll", "The poll service"), ("web", "The web service"), ("beat", "The scheduler"), ("clock", "The scheduler")],
)
def test_a_stopped_service_has_an_incident_and_an_alert_until_it_is_back(world, alerts, service, label):
    world.tick()
    world.stop(service)
    world.tick(seconds=29)
    assert not open_incidents()
    for _ in range(2):
        world.tick(seconds=2)
    [incident] = open_incidents()
    assert (incident.kind, incident.folder_id) == ("service_down", None)
    assert f"`orchestrator serve` with {service}." in incident.detail
    assert alerts == [f"{label} is not running"]

    world.start(service)
    for _ in range(2):
        world.tick(seconds=2)
    assert not open_incidents()
    assert alerts[1:] == [f"Resolved: {label} is not running"]


@pytest.mark.parametrize("survivor", SERVICES)
def test_any_one_service_sends_the_alert_about_a_failed_job(world, alerts, robot, run, survivor):
    world.tick()
    for service in set(SERVICES) - {survivor}:
        world.stop(service)
    run()
    robot.work(exit_code=1)
    world.tick(seconds=6)
    assert alerts == ["A job of p failed"]


def test_a_service_that_has_never_run_is_noticed(world):
    world.stop("poll")
    world.tick()
    world.tick(seconds=30)
    assert [incident.title for incident in open_incidents()] == ["The poll service is not running"]


@pytest.mark.parametrize("first", SERVICES)
def test_services_that_start_one_after_the_other_open_no_incident(world, alerts, first):
    world.tick()
    for service in SERVICES:
        world.stop(service)
    world.tick(hours=1)
    world.start(first)
    world.tick()
    world.tick(seconds=25)
    for service in set(SERVICES) - {first}:
        world.start(service)
    for _ in range(3):
        world.tick(seconds=4)
    assert (open_incidents(), alerts) == ([], [])


def test_a_database_that_was_locked_for_everybody_opens_no_incident(world):
    world.tick()
    world.tick(minutes=5)
    world.jump(timezone.now() + timedelta(minutes=2))
    ServiceHeartbeat.beat("web")
    Watcher("web").check()
    assert not open_incidents()


def test_a_service_that_was_frozen_does_not_blame_the_others(world):
    world.tick()
    world.tick(minutes=5)
    world.stop("web")
    world.tick(minutes=1)
    Watcher("web").check()
    assert [incident.title for incident in open_incidents()] == ["The web service is not running"]


def test_a_restart_of_the_other_services_does_not_resolve_the_incident(world):
    world.tick()
    world.stop("poll")
    world.tick(seconds=30)
    for service in ("web", "beat", "clock"):
        world.start(service)
    world.tick(seconds=10)
    assert len(open_incidents()) == 1


def test_a_channel_that_hangs_has_one_thread_and_delays_no_other(monkeypatch):
    hang = threading.Event()
    calls = []
    second_was_sent = threading.Event()

    def drain(channel_id):
        calls.append(channel_id)
        if channel_id == 1:
            hang.wait(30)
        else:
            second_was_sent.set()

    monkeypatch.setattr(sending, "drain", drain)
    watcher = Watcher("web")
    for channel_id in (1, 1, 2):
        watcher.start_sending(channel_id)
    assert second_was_sent.wait(30)
    hang.set()
    assert calls.count(1) <= 1


def test_healthz_names_a_stopped_poll_service_but_stays_200(world, client):
    world.stop("poll")
    world.tick()
    response = client.get("/healthz")
    assert response.status_code == 200
    assert response.json() == {"database": True, "scheduler": True, "poll": False, "broker": True}
    assert client.get("/healthz?check=poll").status_code == 503
    assert client.get("/healthz?check=pol").status_code == 400

    world.stop("beat")
    world.tick(seconds=6)
    assert client.get("/healthz").status_code == 503
    assert client.get("/healthz?check=database").status_code == 200
