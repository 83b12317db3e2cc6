"""A job that leaves work undone has an incident, until the work is done or a person dismisses it."""

import pytest

from orchestrator.access.models import Role
from tests.support.world import Api, apply, events, incidents, jobs, open_kinds, trigger, user_with

HOOK = "webhook: {}"
EVERY_MINUTE = "schedule: {interval: 1m}"
STOPPED = {"exit_code": 0, "was_asked_to_stop": True}
KILLED = {"exit_code": -9, "was_interrupted": True}


def retry(api, incident, **body):
    return api.post(f"/incidents/{incident.pk}/retry", body or None)


def data_of(robot, job_id):
    return [event["data"] for event in robot.job_specs[job_id]["events"]]


def test_a_failed_call_stays_open_until_its_own_work_is_done(world, given, call, api):
    robot = given(HOOK)
    call("one")
    [failed] = robot.work(exit_code=1, output=b"Traceback\nValueError: SAP is down")
    call("two")
    robot.work()
    [incident] = api.get("/incidents?status=open&kind=job_failed&trigger=t")["items"]
    assert incident | {"opened_at": ""} == {
        "id": incidents()[0].pk,
        "kind": "job_failed",
        "status": "open",
        "title": "A job of t failed",
        "detail": f"Job {failed}: p, for one. The script ended with exit code 1.\n\nTraceback\nValueError: SAP is down",
        "folder": "Default",
        "trigger": "t",
        "job": failed,
        "queue": None,
        "count": 1,
        "opened_at": "",
        "closed_at": None,
        "closed_by": None,
        "note": "",
    }

    retry(api, incidents()[0])
    assert "under way already" in retry(api, incidents()[0])["message"]
    [repeat] = robot.take()
    assert data_of(robot, repeat) == [{"body": "one"}]
    robot.finish(repeat)
    assert retry(api, incidents()[0])["status"] == "resolved"
    assert len(jobs()) == 3


def test_a_repeat_that_fails_too_keeps_the_one_incident(given, call, api):
    robot = given(HOOK)
    call("one")
    robot.work(exit_code=1)
    retry(api, incidents()[0])
    [repeat] = robot.work(exit_code=2)
    assert [(incident.status, incident.job_id) for incident in incidents()] == [("open", repeat)]
    retry(api, incidents()[0])
    robot.work()
    assert open_kinds() == []


def test_a_replay_takes_over_the_incident_and_is_not_doubled_by_retry(given, call, api):
    robot = given(HOOK)
    event = call("one")
    [first] = robot.work(exit_code=1)
    api.post(f"/events/{event.pk}/replay")
    retry(api, incidents()[0])
    assert "has been replayed" in api.refusal("POST", f"/jobs/{first}/run-again")[1]
    [second] = robot.work(exit_code=1)
    assert [(incident.status, incident.job_id) for incident in incidents()] == [("open", second)]
    api.post(f"/events/{event.pk}/replay")
    robot.work()
    assert open_kinds() == []


@pytest.fixture
def failed_batch(given, call, api, monkeypatch):
    """The robot, and the two events of one job that has failed, as with a batch of mail."""
    robot = given(f"enabled: false, max_concurrent: 0, {HOOK}")
    apply("robots: [{name: r, slots: 2}]")
    first, second = call("one"), call("two")
    with monkeypatch.context() as patch:
        patch.setattr("triggers.webhook.source.WebhookSource.batches", lambda _self, _trigger, batch: [batch])
        api.post("/triggers/t/enable")
    robot.work(exit_code=1)
    return robot, first, second


def test_a_job_for_many_events_is_made_up_for_only_when_each_is_done(failed_batch, api):
    robot, first, second = failed_batch
    api.post(f"/events/{first.pk}/replay")
    robot.work()
    assert open_kinds() == ["job_failed"]
    retry(api, incidents()[0])
    [repeat] = robot.take()
    assert data_of(robot, repeat) == [second.data]
    robot.finish(repeat)
    assert open_kinds() == []


@pytest.mark.parametrize("result", [{"exit_code": 1}, KILLED, {"cannot_start": "No such file."}])
def test_a_later_job_of_a_schedule_makes_up_for_an_ordinary_firing(world, given, result):
    robot = given(EVERY_MINUTE)
    for _ in range(2):
        world.tick(minutes=1)
        robot.work(**result)
    assert set(open_kinds()) == {"job_failed"}
    world.tick(minutes=1)
    robot.work()
    assert open_kinds() == []


def test_a_firing_that_stands_for_its_own_date_needs_its_own_success(world, given, api):
    robot = given("schedule: {interval: 1m, missed: run_all}")
    given(EVERY_MINUTE, name="u")
    api.post("/triggers/u/backfill", {"start": "2027-01-04 07:59", "end": "2027-01-04 07:59"})
    world.tick()
    robot.work(exit_code=1)
    world.tick(minutes=1)
    robot.take()
    robot.finish(jobs(origin_name="t")[0].pk, exit_code=1)
    world.tick(minutes=1)
    robot.work()
    assert [incident.trigger_name for incident in incidents(status="open")] == ["u", "t"]


def test_retry_of_many_ordinary_firings_starts_one_job(world, given, api):
    robot = given(EVERY_MINUTE)
    for _ in range(3):
        world.tick(minutes=1)
        robot.work(exit_code=1)
    for incident in incidents():
        retry(api, incident)
    assert len(robot.work()) == 1
    assert open_kinds() == []


def test_a_manual_job_is_made_up_for_only_by_its_repeat(robot, run, api):
    failed = run(arguments="May")
    robot.work(exit_code=1)
    run(arguments="June")
    robot.work()
    assert open_kinds() == ["job_failed"]
    assert api.post(f"/jobs/{failed}/run-again")["arguments"] == "May"
    robot.work()
    assert open_kinds() == []


def test_a_pending_job_that_expires_is_an_incident_and_a_backfill_runs_its_firing(world, given, api):
    robot = given("expire_after: 10s, schedule: {cron: 0 9 * * *}")
    world.tick("2027-01-04 09:00")
    world.tick(seconds=11)
    assert [incident.title for incident in incidents()] == ["A job of t expired"]
    period = {"start": "2027-01-04 08:00", "end": "2027-01-04 10:00"}
    assert api.post("/triggers/t/backfill", period)["events"] == 1
    world.tick()
    assert len(robot.work()) == 1
    assert open_kinds() == []
    assert api.post("/triggers/t/backfill", period)["events"] == 0


def test_data_whose_jobs_keep_expiring_has_one_incident_and_runs_once(world, given, call, api):
    robot = given(f"expire_after: 10s, {HOOK}")
    call("one")
    for _ in range(3):
        world.tick(seconds=11)
        retry(api, incidents()[0])
    assert open_kinds() == ["job_failed"]
    assert len(robot.work()) == 1
    assert open_kinds() == []


def test_a_job_that_maintenance_kills_is_an_incident(world, robot, run, api):
    job_id = run()
    robot.take()
    api.post("/holds", {"name": "Patch", "robots": ["r"], "running_jobs": "interrupt"})
    world.tick()
    robot.finish(job_id, **KILLED)
    assert [(incident.status, "Patch" in incident.detail) for incident in incidents()] == [("open", True)]


@pytest.mark.parametrize(("action", "result"), [("stop", None), ("stop", STOPPED), ("interrupt", KILLED)])
def test_a_persons_own_stop_is_recorded_as_dismissed(world, given, call, api, channel, action, result):
    robot = given(HOOK)
    call("one")
    if result:
        robot.take()
    api.post(f"/jobs/{jobs()[0].pk}/{action}")
    if result:
        robot.finish(jobs()[0].pk, **result)
    world.tick()
    assert [(incident.status, incident.closed_by) for incident in incidents()] == [("dismissed", "admin")]
    assert world.recorded_alerts == []


def test_a_file_whose_job_was_stopped_stays_under_an_incident(world, given, api, tmp_path):
    robot = given(f"expect_every: 1d, file: {{path: {tmp_path}, stable_for: 0s, after: delete}}")
    world.tick(seconds=10)
    (tmp_path / "a").write_text("a")
    for _ in range(3):
        world.tick(seconds=10)
    assert robot.work(**STOPPED)
    world.tick(seconds=10)
    assert ((tmp_path / "a").exists(), open_kinds(), trigger().totals.last_success) == (True, ["job_failed"], None)
    retry(api, incidents()[0])
    robot.work()
    world.tick(seconds=10)
    assert ((tmp_path / "a").exists(), open_kinds()) == (False, [])


def test_run_again_keeps_data_and_placement_after_the_trigger_is_deleted_and_uses_the_new_code(given, call, api):
    robot = given(f"robots: [r], priority: 7, interrupt_after: 1h, default_item: {{reference: x}}, {HOOK}")
    call("one")
    [failed] = robot.work(exit_code=1)
    api.ok("DELETE", "/triggers/t")
    apply("processes: [{name: p, command: [fixed]}]")
    repeat = api.post(f"/jobs/{failed}/run-again")
    assert (repeat["previous"], repeat["priority"], repeat["trigger"]) == (failed, 7, "t")
    assert api.get(f"/jobs/{failed}")["next"] == repeat["id"]
    assert api.refusal("POST", f"/jobs/{failed}/run-again")[0] == 409
    assert api.refusal("POST", f"/jobs/{repeat['id']}/run-again")[0] == 409
    robot.take()
    spec = robot.job_specs[repeat["id"]]
    assert data_of(robot, repeat["id"]) == [{"body": "one"}]
    assert (spec["launch"]["command"], spec["launch"]["default_item"]["reference"]) == (["fixed"], "x")
    assert (jobs()[1].target_robots, round(spec["interrupt_in"])) == ([robot.robot.pk], 3600)
    robot.finish(repeat["id"])
    assert open_kinds() == []


def test_retry_of_a_job_that_could_not_start_replaces_the_planned_attempt(world, given, call, api):
    robot = given(HOOK)
    call("one")
    robot.work(cannot_start="No such file.")
    retry(api, incidents()[0])
    robot.work()
    world.tick(minutes=5)
    assert ([job.status for job in jobs()], open_kinds()) == (["failed", "succeeded"], [])


def test_an_event_that_does_not_fit_its_queue_is_an_incident_until_its_replay_does(world, call, api):
    apply("queues: [{name: q, schema: {required: [amount]}}]\ntriggers: [{name: t, to_queue: q, webhook: {}}]")
    call("one")
    retry(api, incidents()[0])
    assert open_kinds() == ["event_failed"]
    apply("queues: [{name: q, schema: null}]")
    call("two")
    assert open_kinds() == ["event_failed"]
    for _ in range(2):
        retry(api, incidents()[0])
    assert ([event.outcome for event in events()], open_kinds()) == (["failed", "failed", "queued", "queued"], [])


def test_retry_and_dismiss_need_the_operator_role_and_are_audited(robot, run, api, admin_client):
    apply("folders: [{name: Other}]")
    run()
    robot.work(exit_code=1)
    path = f"/incidents/{incidents()[0].pk}"
    outsider = Api.of(user_with(Role.OPERATOR, "Other"))
    viewer = Api.of(user_with(Role.VIEWER))
    assert (outsider.get("/incidents")["count"], viewer.get("/incidents")["count"]) == (0, 1)
    for action in ("retry", "dismiss"):
        assert [caller.refusal("POST", f"{path}/{action}")[0] for caller in (outsider, viewer)] == [404, 403]

    operator = Api.of(user_with(Role.OPERATOR))
    operator.post(f"{path}/retry")
    operator.post(f"{path}/dismiss", {"note": "Paid by hand."})
    assert api.post(f"{path}/dismiss", {"note": "Again."})["note"] == "Paid by hand."
    assert api.refusal("POST", f"{path}/retry") == (409, "This incident has been dismissed.")
    audit_log = admin_client.get("/admin/auditlog/logentry/").text
    assert (audit_log.count("retried"), "Paid by hand." in audit_log) == (1, True)


@pytest.mark.parametrize("query", ["status=closed", "kind=failed"])
def test_an_unknown_filter_value_is_refused(api, query):
    assert "is not one of" in api.refusal("GET", f"/incidents?{query}")[1]


def test_the_rest_of_a_batch_does_not_resolve_the_failure_of_one_replay(failed_batch, api):
    robot, first, _ = failed_batch
    api.post(f"/events/{first.pk}/replay")
    api.post(f"/jobs/{jobs()[0].pk}/run-again")
    replay_job, repeat = robot.take()
    robot.finish(replay_job, exit_code=1)
    robot.finish(repeat)
    assert [incident.job_id for incident in incidents(status="open")] == [replay_job]


def test_replay_is_refused_while_a_repeat_is_under_way(given, call, api):
    robot = given(HOOK)
    event = call("one")
    robot.work(exit_code=1)
    retry(api, incidents()[0])
    assert api.refusal("POST", f"/events/{event.pk}/replay")[0] == 409


def test_a_replay_that_was_skipped_does_not_keep_the_job_from_running_again(given, call, api):
    robot = given(HOOK)
    event = call("one")
    robot.work(exit_code=1)
    api.post("/triggers/t/disable")
    api.post(f"/events/{event.pk}/replay")
    api.ok("DELETE", "/triggers/t?force=true")
    retry(api, incidents()[0])
    assert (len(robot.work()), open_kinds()) == (1, [])


def test_a_job_that_is_cancelled_because_its_robot_was_deleted_is_an_incident(world, robot, run, api):
    apply("robots: [{name: gone}]")
    run(robot="gone")
    api.ok("DELETE", "/robots/gone?force=true")
    world.tick()
    assert [incident.title for incident in incidents(status="open")] == ["A job of p was cancelled"]
