"""The two ways in which an operator monitors the server: /metrics and `orchestrator doctor`."""

import pytest
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from operations.doctor import run_checks
from orchestrator.access.models import Folder, Role
from orchestrator.models import UserToken
from tests.support.world import Api, apply, user_with

SETUP = """{robots: [{name: r}], processes: [{name: p, command: [x]}], queues: [{name: 'a "b"'}]}"""


def read_metrics(token):
    """Maps (name, label values...) to the value of each sample."""
    values = {}
    for family in text_string_to_metric_families(Api(token, "").get("/metrics")):
        for sample in family.samples:
            name = sample.name.removeprefix("orchestrator_")
            values[name, *sample.labels.values()] = sample.value
    return values


def test_metrics_need_a_token_and_show_only_its_folders(world, api, client):
    apply(SETUP)
    api.post("/jobs", {"process": "p"})
    api.post('/queues/a "b"/items', [{}, {}])
    world.tick(seconds=30)
    assert client.get("/metrics").status_code == 401
    assert Api("usr_wrong", "").request("GET", "/metrics").status_code == 401
    expected = {
        ("scheduler_up",): 1,
        ("jobs_active", "pending"): 1,
        ("oldest_pending_job_seconds",): 30,
        ("robots", "offline"): 1,
        ("items", "Default", 'a "b"', "new"): 2,
    }
    assert expected.items() <= read_metrics(api.token).items()
    Folder.objects.create(name="Other")
    token = UserToken.issue(user=user_with(Role.VIEWER, "Other"))[1]
    assert [key for key, value in read_metrics(token).items() if value] == [("scheduler_up",)]


@pytest.fixture(autouse=True)
def _use_the_test_clock_for_the_database(monkeypatch):
    """The test sets Python's clock but not PostgreSQL's, which the doctor would report."""
    monkeypatch.setattr("operations.doctor.database_time", timezone.now)


def problems():
    return [text for text, advice in run_checks() if advice]


def test_doctor_names_each_problem_until_it_is_fixed(world):
    apply(SETUP)
    assert problems() == [
        "The web service is not running.",
        "The scheduler is not running.",
        "The poll service is not running.",
        "0 robots online.",
    ]
    robot = world.robot()
    world.tick()
    assert problems() == []
    robot.heartbeat(listening=False)
    assert problems() == ["Robot r reaches the server, but not the broker."]


def test_doctor_sees_a_server_whose_clock_is_ahead(world):
    world.tick("2027-01-04 08:10")
    world.jump("2027-01-04 08:00")
    assert any("from the database's or another server's" in text for text in problems())
