import pytest

from tests.support.world import apply


@pytest.fixture
def alerts(world):
    """The titles of the messages that a default channel has received."""
    apply("channels: [{name: ops, url: 'json://alerts.invalid/'}]")
    return world.recorded_alerts
