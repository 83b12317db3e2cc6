"""A lost job may have done its work, may still be doing it, or may have died."""

from datetime import timedelta

import pytest

from tests.support.world import apply, events, incidents, jobs, open_kinds


def statuses():
    return [job.status for job in jobs()]


def job_kinds():
    return [kind for kind in open_kinds() if kind != "robot_offline"]


@pytest.fixture
def lost(world, given, call, lose):
    """The robot `r`, which is silent, and the id of its lost job. The trigger `t` has `no_parallel`."""
    robot = given("no_parallel: true, interrupt_after: 1h, max_concurrent: 0, webhook: {}")
    call("one")
    [job_id] = robot.take()
    world.tick(seconds=20)
    lose(robot)
    assert (statuses(), job_kinds()) == (["lost"], ["job_lost"])
    return robot, job_id


@pytest.fixture
def other(world, lost):
    apply("robots: [{name: s, slots: 5}]")
    return world.robot("s")


@pytest.mark.parametrize("has_spool", [True, False])
def test_the_report_of_a_restarted_robot_says_when_the_job_ended(world, lost, has_spool):
    robot, job_id = lost
    world.tick(hours=0.5)
    if has_spool:
        robot.finish(job_id, was_lost=True)
    else:
        robot.job_specs.clear()
        robot.connect()
    [job] = jobs()
    assert (job.status, job.duration) == ("lost", timedelta(seconds=20))
    assert "may still be running" not in job.reason + incidents(kind="job_lost")[0].detail
    assert job_kinds() == ["job_lost"]


def test_the_report_does_not_open_a_dismissed_incident_again(lost, api):
    robot, job_id = lost
    api.post(f"/incidents/{incidents(kind='job_lost')[0].pk}/dismiss")
    robot.finish(job_id, was_lost=True)
    assert job_kinds() == []


@pytest.mark.parametrize(("exit_code", "kinds"), [(0, []), (1, ["job_failed"])])
def test_the_true_result_decides(lost, exit_code, kinds):
    robot, job_id = lost
    robot.finish(job_id, exit_code=exit_code)
    assert job_kinds() == kinds


def test_a_repeat_that_succeeds_resolves_it(lost, other, api):
    _, job_id = lost
    repeat = api.post(f"/jobs/{job_id}/run-again")
    assert other.work() == [repeat["id"]]
    assert job_kinds() == []


@pytest.mark.parametrize("is_still_running", [True, False])
def test_a_repeat_that_has_not_started_is_withdrawn(world, lost, api, is_still_running):
    robot, job_id = lost
    repeat = api.post(f"/jobs/{job_id}/run-again")
    if is_still_running:
        robot.heartbeat()
        assert statuses() == ["running", "cancelled"]
    robot.finish(job_id)
    assert (statuses(), job_kinds(), events()[0].job_id) == (["succeeded", "cancelled"], [], job_id)
    assert api.get(f"/jobs/{job_id}")["next"] is None
    assert api.refusal("POST", f"/jobs/{repeat['id']}/run-again")[0] == 409


def test_a_repeat_that_has_expired_is_not_followed_by_another_when_the_job_succeeds(world, lost, api):
    robot, job_id = lost
    api.post(f"/jobs/{job_id}/run-again")
    api.post("/triggers/t/disable")
    world.tick(hours=2)
    robot.finish(job_id)
    api.post("/triggers/t/enable")
    assert (statuses(), job_kinds()) == (["succeeded", "expired"], [])


def test_a_repeat_is_kept_if_the_job_turns_out_to_have_failed(lost, api):
    robot, job_id = lost
    api.post(f"/jobs/{job_id}/run-again")
    robot.finish(job_id, exit_code=1)
    assert (statuses(), job_kinds()) == (["failed", "pending"], ["job_failed"])


@pytest.mark.parametrize("is_still_running", [True, False])
def test_an_incident_says_so_if_both_ran(lost, other, api, is_still_running):
    robot, job_id = lost
    api.post(f"/jobs/{job_id}/run-again")
    [repeat] = other.take()
    if is_still_running:
        robot.heartbeat()
    robot.finish(job_id)
    other.finish(repeat)
    assert job_kinds() == ["job_ran_twice"]
    assert incidents(kind="job_ran_twice")[0].title == f"Jobs {job_id} and {repeat} of t both ran"


@pytest.mark.parametrize("what_frees_it", ["report", "deadline", "dismiss"])
def test_a_lost_job_blocks_no_parallel(world, lost, other, call, api, what_frees_it):
    robot, job_id = lost
    apply("triggers: [{name: t, robots: [r, s]}]")
    call("two")
    assert other.take() == []
    assert f"Job {job_id} of the process p is lost and may still be running" in events()[1].reason
    if what_frees_it == "report":
        robot.finish(job_id, was_lost=True)
    elif what_frees_it == "deadline":
        world.tick(hours=1)
    else:
        api.post(f"/incidents/{incidents(kind='job_lost')[0].pk}/dismiss")
    world.tick()
    assert len(other.take()) == 1


def test_its_repeat_takes_its_place(world, lost, other, call, api):
    _, job_id = lost
    call("two")
    repeat = api.post(f"/jobs/{job_id}/run-again")
    world.tick()
    assert other.take() == [repeat["id"]]
    other.finish(repeat["id"])
    world.tick()
    assert len(other.take()) == 1


def test_repeats_do_not_run_beside_each_other_under_no_parallel(given, call, api):
    robot = given("no_parallel: true, max_concurrent: 0, webhook: {}")
    apply("robots: [{name: r, slots: 5}]")
    for body in ("one", "two"):
        call(body)
        robot.work(exit_code=1)
    for incident in incidents():
        api.post(f"/incidents/{incident.pk}/retry")
    [first] = robot.take()
    assert "none may run beside it" in api.get(f"/jobs/{first + 1}")["reason"]
    robot.finish(first)
    assert robot.take() == [first + 1]


def test_a_repeat_that_could_not_start_is_not_tried_again_when_the_job_succeeds(world, lost, other, api):
    robot, job_id = lost
    api.post(f"/jobs/{job_id}/run-again")
    other.work(cannot_start="No such file.")
    robot.finish(job_id)
    world.tick(minutes=3)
    assert (statuses(), job_kinds()) == (["succeeded", "failed"], [])


def test_a_second_repeat_is_withdrawn_although_the_first_has_run(lost, other, api):
    robot, job_id = lost
    first = api.post(f"/jobs/{job_id}/run-again")["id"]
    other.work(exit_code=1)
    api.post(f"/jobs/{first}/run-again")
    robot.finish(job_id)
    assert (statuses(), job_kinds()) == (["succeeded", "failed", "cancelled"], ["job_ran_twice"])


@pytest.mark.parametrize("is_paused", [True, False])
def test_a_replay_that_has_not_started_is_withdrawn(world, lost, api, is_paused):
    robot, job_id = lost
    apply(f"triggers: [{{name: t, enabled: {not is_paused}}}]")
    api.post(f"/events/{events()[0].pk}/replay")
    robot.finish(job_id)
    api.post("/triggers/t/enable")
    assert [event.outcome for event in events()] == ["started", "skipped"]
    assert (jobs(status="pending"), job_kinds()) == ([], [])


@pytest.mark.parametrize(("exit_code", "kinds"), [(0, ["job_ran_twice"]), (1, [])])
def test_a_replay_takes_the_place_of_the_lost_job(world, given, call, lose, api, exit_code, kinds):
    robot = given("no_parallel: true, webhook: {}")
    apply("processes: [{name: p, retries: 1}]\nrobots: [{name: s}]")
    event = call("one")
    [job_id] = robot.take()
    lose(robot)
    other = world.robot("s")
    api.post(f"/events/{event.pk}/replay")
    assert len(other.work()) == 1
    robot.finish(job_id, exit_code=exit_code, ended_ago=30)
    assert (len(jobs()), job_kinds()) == (2, kinds)
