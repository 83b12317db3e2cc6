import pytest

from tests.support.world import apply


@pytest.fixture
def robot(world):
    apply('robots: [{name: r, slots: 9}]\nprocesses: [{name: p, command: ["true"]}]\nqueues: [{name: q}]')
    return world.robot()


@pytest.fixture
def add(api, robot):
    def add(*items):
        return api.post("/queues/q/items", [{"reference": item} if isinstance(item, str) else item for item in items])

    return add
