import json
from pathlib import Path

import pytest
from mypy import api as mypy
from robot_orchestrator_sdk import Job, OrchestratorError
from robot_orchestrator_sdk.connection import MAX_BODY

from orchestrator.config.documents import check_data
from tests.support.web import web_server

SDK = Path(__file__).parents[2] / "worker" / "sdk"
ITEM = {"id": 1, "reference": "", "data": {}, "tags": [], "status": "in_progress", "retries": 0, "files": []}


@pytest.fixture
def server(monkeypatch):
    with web_server(lambda request: {"item": ITEM, "status": "done", "value": "1"}) as server:
        for name, value in {"URL": server.url, "JOB_TOKEN": "job_1_x", "JOB_ID": "1"}.items():
            monkeypatch.setenv(f"ORCHESTRATOR_{name}", value)
        yield server


def test_it_uses_nothing_that_an_older_python_lacks(tmp_path, monkeypatch):
    monkeypatch.chdir(SDK)
    # mypy knows no Python before 3.10. Ruff holds the syntax to 3.9.
    options = ["--python-version=3.10", "--config-file=", f"--cache-dir={tmp_path}", "--no-namespace-packages"]
    report, _, status = mypy.run([*options, "robot_orchestrator_sdk"])
    assert status == 0, report


@pytest.mark.parametrize("output", [{"page": "a\0b"}, ["half \ud83d"], {1, 2}, float("nan")], ids=ascii)
def test_an_item_is_done_even_if_its_output_cannot_be_stored_as_it_is(server, output):
    with next(Job().items("q")) as item:
        item.output = output
    check_data(sent := json.loads(server.requests[-1].body))
    assert sent == {"ending": "done", "output": repr(output)}


def test_an_output_that_only_spells_a_nul_is_left_as_it_is(server):
    with next(Job().items("q")) as item:
        item.output = {"pattern": "\\u0000 😀"}
    assert json.loads(server.requests[-1].body)["output"] == {"pattern": "\\u0000 😀"}


def test_a_proxys_rate_limit_is_waited_out(server):
    answers = [(429, b"Slow down", {}), {"value": "1"}]
    server.answer = lambda _: answers.pop(0)
    assert Job().asset("a") == "1"


def test_a_file_over_the_limit_is_refused_without_being_sent(server, tmp_path, settings):
    with (large := tmp_path / "video.mp4").open("wb") as file:
        file.truncate(settings.MAX_FILE_SIZE + 1)
    with pytest.raises(OrchestratorError, match="100 MB"):
        Job().attach(large)
    assert (server.requests, MAX_BODY) == ([], settings.MAX_FILE_SIZE)
