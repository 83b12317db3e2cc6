from datetime import timedelta

import pytest
from robot_orchestrator_sdk import BusinessError, Event, NotFound, OrchestratorError, job
from robot_orchestrator_sdk.testing import fake_job


def perform():
    login = job.credential("erp")
    for item in job.items("invoices"):
        with item:
            if item.data < 0:
                raise BusinessError("Negative")
            if item.data == 99:
                item.defer(timedelta(hours=1))
                continue
            item.output = {"by": login.username, "share": 10 / item.data}
    job.result = job.arguments


def test_a_users_loop_can_be_tested_without_a_server():
    with fake_job(arguments="x", credentials={"erp": ("bot", "pw")}, items={"invoices": [5, -1, 0, 99]}) as fake:
        perform()
    assert [(item.ending, item.output, item.error) for item in fake.queues["invoices"]] == [
        ("done", {"by": "bot", "share": 2}, ""),
        ("business_failure", None, "Negative"),
        ("system_failure", None, "ZeroDivisionError: division by zero"),
        ("deferred", None, ""),
    ]
    assert fake.result == "x"


def test_one_fake_job_leaves_nothing_to_the_next():
    for number in (1, 2):
        item = {
            "id": number,
            "reference": "",
            "data": 0,
            "tags": [],
            "status": "in_progress",
            "retries": 0,
            "files": [],
        }
        with fake_job(events=[Event(kind="queue", data={"item": item})]):
            assert (job.item.id, job.result) == (number, None)
            job.result = "set"


def test_what_is_missing_is_named():
    with fake_job(), pytest.raises(NotFound, match="erp"):
        perform()
    with pytest.raises(OrchestratorError, match="set ORCHESTRATOR_URL and ORCHESTRATOR_TOKEN"):
        perform()
