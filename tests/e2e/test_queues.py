import signal
import subprocess
import sys

import pytest

from tests.support.waiting import wait_for

TAKER = """
from robot_orchestrator_sdk import job
for item in job.items("q"):
    with item:
        print(item.reference)
"""
SLOW = """
    import os, time
    from robot_orchestrator_sdk import job
    for item in job.items():
        with item:
            print("holding", item.reference)
            while not job.should_stop():
                time.sleep(0.05)
"""


@pytest.mark.parametrize("setup", ["embedded", "production"])
def test_eight_takers_drain_five_thousand_items_with_none_twice(request, setup):
    site = request.getfixturevalue(setup)
    site.apply(queues=[{"name": "q"}])
    site.up("--no-robot")
    site.post("/queues/q/items", [{"reference": str(number)} for number in range(5000)])
    environment = site.outside | {"ORCHESTRATOR_URL": site.url, "ORCHESTRATOR_TOKEN": site.token}
    takers = [
        subprocess.Popen([sys.executable, "-c", TAKER], env=environment, stdout=subprocess.PIPE) for _ in range(8)
    ]
    taken = [int(line) for taker in takers for line in taker.communicate(timeout=400)[0].split()]
    assert sorted(taken) == list(range(5000))
    assert site.get("/queues/q")["counts"]["done"] == 5000


def test_a_soft_stop_ends_the_loop_and_a_killed_robot_abandons_its_item(production):
    site = production
    site.apply(
        robots=[{"name": "a"}],
        queues=[{"name": "q"}],
        processes=[site.script("slow", SLOW)],
        triggers=[{"name": "t", "process": "slow", "queue": {"queue": "q"}}],
    )
    site.up("--no-robot")
    robot = site.robot("a")
    site.post("/queues/q/items", [{"reference": "first"}, {"reference": "second"}])
    first = wait_for(site.jobs)[0]["id"]
    site.log_when(first, "holding first")
    site.post(f"/jobs/{first}/stop")
    assert site.job_when(first)["status"] == "stopped"
    assert site.log(first) == "holding first\n"

    second = wait_for(lambda: site.jobs()[1:])[0]["id"]
    site.log_when(second, "holding second")
    robot.end(signal.SIGKILL)
    site.robot("a", token=robot.token)
    assert site.job_when(second)["status"] == "lost"
    assert [item["status"] for item in site.get("/queues/q/items")["items"]] == ["abandoned", "done"]
    assert len(site.jobs()) == 2
