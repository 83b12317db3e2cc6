"""Small set-ups that the tests of several apps start from."""

import pytest

from tests.support.world import apply


@pytest.fixture
def robot(world):
    apply('robots: [{name: r}]\nprocesses: [{name: p, command: ["true"]}]')
    return world.robot()


@pytest.fixture
def run(api):
    return lambda process="p", **fields: api.post("/jobs", {"process": process, **fields})["id"]


@pytest.fixture
def given(world):
    """Sets up the trigger `t` with these fields, and returns its one robot."""
    apply("""
        calendars: [{name: Denmark, country: DK}]
        robots: [{name: r}]
        processes: [{name: p, command: ["true"], tags: [sap]}]
    """)
    robot = world.robot()

    def set_up(fields, name="t"):
        apply(f"triggers: [{{name: {name}, process: p, {fields}}}]")
        return robot

    return set_up
