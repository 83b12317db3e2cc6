import logging
import os
import shutil

import pytest
import time_machine
from django.conf import settings as django_settings
from django.db import connection
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

from tests.support.services import Postgres, Redis
from tests.support.site import Site

pytest_plugins = ["tests.support.fixtures"]

hypothesis_settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
hypothesis_settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    for item in items:
        if "e2e" in item.path.parts:
            item.add_marker(pytest.mark.e2e)


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def redis_server():
    with Redis() as server:
        yield server


@pytest.fixture(scope="session")
def django_db_modify_db_settings(request):
    if os.environ.get("TEST_DATABASE") == "postgresql":
        connection.settings_dict["PORT"] = request.getfixturevalue("postgres").port


@pytest.fixture
def committing_db(db, monkeypatch):
    """Runs on-commit hooks when the outermost block of the code under test ends, as a real commit would."""
    from django.db.transaction import Atomic

    depth, leave, register = len(connection.atomic_blocks), Atomic.__exit__, connection.on_commit

    def run_hooks():
        while len(connection.atomic_blocks) == depth and connection.run_on_commit:
            connection.run_on_commit.pop(0)[1]()

    monkeypatch.setattr(Atomic, "__exit__", lambda *args: (leave(*args), run_hooks())[0])
    monkeypatch.setattr(connection, "on_commit", lambda *args, **kwargs: (register(*args, **kwargs), run_hooks()))


@pytest.fixture
def world(committing_db, caplog):
    """Monday 4 January 2027 at 08:00 UTC, and standing still."""
    from tests.support.world import World, utc

    with time_machine.travel(utc("2027-01-04 08:00"), tick=False) as traveller:
        yield (made := World(traveller))
    shutil.rmtree(django_settings.HOME / "broker", ignore_errors=True)
    # The loops survive what raises, which must not hide it from a test.
    errors = [record for record in caplog.get_records("call") if record.levelno >= logging.ERROR and record.exc_info]
    if errors and not getattr(made, "expects_errors", False):
        raise errors[0].exc_info[1]


@pytest.fixture
def api(committing_db, admin_user):
    from tests.support.world import Api

    return Api.of(admin_user)


@pytest.fixture
def embedded(tmp_path):
    with Site(tmp_path) as site:
        yield site


@pytest.fixture
def production(tmp_path, postgres, redis_server):
    with Site(tmp_path, DATABASE_URL=postgres.new_database(), BROKER_URL=redis_server.url, LOST_AFTER="6s") as site:
        site.redis = redis_server
        yield site
