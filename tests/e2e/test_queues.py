"""Real scripts take items from a work queue."""

import signal
import subprocess
import sys

import pytest

from tests.support.waiting import wait_for

TAKES_ALL_ITEMS = """
from robot_orchestrator_sdk import job
for item in job.items("q"):
    with item:
        print(item.reference)
"""
KEEPS_ITEM_UNTIL_STOPPED = """
    import time
    from robot_orchestrator_sdk import job
    for item in job.items():
        with item:
            print("working on", item.reference)
            while not job.should_stop():
                time.sleep(0.05)
"""


@pytest.mark.parametrize("setup", ["embedded", "production"])
def test_eight_scripts_take_each_of_five_thousand_items_exactly_once(request, setup):
    site = request.getfixturevalue(setup)
    site.apply(queues=[{"name": "q"}])
    site.up("--no-robot")
    site.post("/queues/q/items", [{"reference": str(number)} for number in range(5000)])
    environment = site.outside | {"ORCHESTRATOR_URL": site.url, "ORCHESTRATOR_TOKEN": site.token}
    command = [sys.executable, "-c", TAKES_ALL_ITEMS]
    takers = [subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) for _ in range(8)]
    taken = []
    for taker in takers:
        output, _ = taker.communicate(timeout=400)
        taken += [int(line) for line in output.split()]
    assert sorted(taken) == list(range(5000))
    assert site.get("/queues/q")["counts"]["done"] == 5000


def test_a_stop_request_ends_the_item_loop_and_a_killed_robot_abandons_its_item(production):
    site = production
    site.apply(
        robots=[{"name": "a"}],
        queues=[{"name": "q"}],
        processes=[site.script("slow", KEEPS_ITEM_UNTIL_STOPPED)],
        triggers=[{"name": "t", "process": "slow", "queue": {"queue": "q"}}],
    )
    site.up("--no-robot")
    robot = site.robot("a")
    site.post("/queues/q/items", [{"reference": "first"}, {"reference": "second"}])
    first_job = wait_for(site.jobs)[0]["id"]
    site.wait_for_log(first_job, "working on first")
    site.post(f"/jobs/{first_job}/stop")
    assert site.wait_for_job(first_job)["status"] == "stopped"
    assert site.log(first_job) == "working on first\n"

    second_job = wait_for(lambda: site.jobs()[1:])[0]["id"]
    site.wait_for_log(second_job, "working on second")
    robot.end(signal.SIGKILL)
    site.robot("a", token=robot.token)
    assert site.wait_for_job(second_job)["status"] == "lost"
    assert [item["status"] for item in site.get("/queues/q/items")["items"]] == ["abandoned", "done"]
    assert len(site.jobs()) == 2
