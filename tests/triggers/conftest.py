import pytest

from tests.support.world import apply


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
