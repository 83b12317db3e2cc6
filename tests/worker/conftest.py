import pytest

from tests.support.job_harness import JobHarness
from tests.support.web import web_server


@pytest.fixture
def harness(tmp_path):
    with web_server(None) as server:
        yield JobHarness(server, tmp_path / "robot")
