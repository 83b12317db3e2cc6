"""One of two robots has a full disk."""

import pytest

from tests.support.world import apply, jobs, open_incidents, outcomes, trigger
from triggers.engine import intake

FULL = "The disk of /data is full or almost full."
# A robot of the first release sends this text too.
NO_SPACE = "[Errno 28] No space left on device: '/data/jobs/1/work'"


@pytest.fixture
def other(world, robot):
    apply("robots: [{name: other}]")
    return world.robot("other")


def test_it_gets_no_jobs_under_an_incident_until_it_can_work_again(world, robot, other, run, api, admin_client):
    apply("folders: [{name: HR}]\nrobots: [{name: r, shared_with: [HR]}]")
    first = run()
    robot.problem = FULL
    robot.heartbeat()
    assert (robot.take(), other.take()) == ([], [first])

    second = run()
    world.tick()
    assert f"r cannot work ({FULL[:-1]}); other is busy" in api.get(f"/jobs/{second}")["reason"]
    assert FULL in admin_client.get(robot.robot.get_absolute_url()).text
    incidents = open_incidents()
    assert [(each.kind, each.folder.name) for each in incidents] == [
        ("robot_unable", "Default"),
        ("robot_unable", "HR"),
    ]
    assert FULL in incidents[0].detail

    robot.problem = ""
    robot.heartbeat()
    assert robot.take() == [second]
    world.tick()
    assert not open_incidents()


def test_a_restart_does_not_resolve_the_incident(world, robot):
    robot.problem = FULL
    world.tick()
    robot.is_silent = True
    robot.hello()
    world.tick()
    assert len(open_incidents()) == 1


def test_a_manual_job_that_it_could_not_prepare_goes_to_the_other_robot(world, robot, other, run):
    apply("processes: [{name: p, command: [x], retries: 1}]")
    run()
    robot.work(cannot_start=NO_SPACE)
    world.tick()
    assert [incident.kind for incident in open_incidents()] == ["robot_unable"]

    [repeat] = other.take()
    other.finish(repeat, exit_code=1)
    assert other.work(), "The job that never started must not use up a retry."
    world.tick(minutes=1)
    assert not open_incidents()


def test_an_event_goes_to_the_other_robot_at_once(world, robot, other):
    apply("triggers: [{name: t, process: p, webhook: {}, max_runs: 1}]")
    intake.record(trigger(), "a", {"total": 7})
    world.run_tasks()
    assert robot.work(cannot_start=NO_SPACE)
    [job] = other.take()
    assert other.job_specs[job]["events"][0]["data"] == {"total": 7}
    other.finish(job)
    assert outcomes() == ["started"]
    assert trigger().totals.runs == 1


def test_an_item_that_was_taken_for_the_job_goes_to_the_other_robot(world, robot, other, api):
    apply("queues: [{name: q}]\ntriggers: [{name: t, process: p, queue: {queue: q, item_status: in_progress}}]")
    api.post("/queues/q/items", {"reference": "invoice"})
    world.run_tasks()
    assert robot.work(cannot_start=NO_SPACE)
    assert other.work()
    assert [item["status"] for item in api.get("/queues/q/items")["items"]] == ["done"]


def test_a_job_that_fits_on_no_disk_ends_under_an_incident(world, robot, run):
    run()
    for _ in range(6):
        robot.work(cannot_start=NO_SPACE)
        world.tick(minutes=1)
    assert [job.status for job in jobs()] == ["failed"] * 4
    assert [incident.kind for incident in open_incidents()] == ["job_failed"]
