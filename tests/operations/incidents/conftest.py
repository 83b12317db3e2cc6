"""The fixtures of the tests of incidents."""

import pytest

from tests.support.world import apply, trigger
from triggers.engine import intake


@pytest.fixture
def channel(world):
    """The default channel `ops`. `world.recorded_alerts` has the titles of its messages."""
    apply("channels: [{name: ops, url: 'json://alerts.invalid/'}]")


@pytest.fixture
def call(world):
    """A function that records a call of the webhook `t`, and lets the scheduler see it."""

    def record(body, name="t"):
        event = intake.record(trigger(name), f"delivery:{body}", {"body": body}, title=body)
        world.tick(seconds=1)
        return event

    return record


@pytest.fixture
def lose(world):
    """A function that keeps a robot silent until its jobs are lost."""

    def keep_silent(robot):
        robot.is_silent = True
        world.tick(seconds=61)

    world.tick()  # Silence counts only from the web service's first heartbeat.
    return keep_silent
