"""The fixtures of the queue tests: a robot, the process `p` and the queue `q`."""

import pytest

from tests.support.world import apply


@pytest.fixture
def robot(world):
    apply('robots: [{name: r, slots: 9}]\nprocesses: [{name: p, command: ["true"]}]\nqueues: [{name: q}]')
    return world.robot()


@pytest.fixture
def add(api, robot):
    """Adds items to the queue `q`. A string stands for an item with that reference."""

    def add(*items):
        entries = [{"reference": item} if isinstance(item, str) else item for item in items]
        return api.post("/queues/q/items", entries)

    return add
