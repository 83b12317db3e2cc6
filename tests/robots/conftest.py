import pytest

from tests.support.world import apply


@pytest.fixture
def robot(world):
    apply('robots: [{name: r}]\nprocesses: [{name: p, command: ["true"]}]')
    return world.robot()


@pytest.fixture
def run(api):
    return lambda process="p", **fields: api.post("/jobs", {"process": process, **fields})["id"]
