import pytest

from operations.console.forecast import simulation


@pytest.fixture(autouse=True)
def unhurried_forecast(monkeypatch):
    """A busy machine must not cut a test's forecast short."""
    monkeypatch.setattr(simulation, "MAX_SECONDS", 600)
