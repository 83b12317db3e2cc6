"""A broken target system does not use up a queue, and failed items stay under an incident."""

from datetime import timedelta

import pytest
from django.utils import timezone

from queues.models import Item
from tests.support.world import apply, incidents, jobs, open_kinds


@pytest.fixture
def fill(given, api):
    """A function that saves the queue `q` and its trigger `t`, adds items, and returns the robot."""

    def fill_queue(count, queue_fields="", watch_fields="", trigger_fields=""):
        apply(f"queues: [{{name: q, {queue_fields}}}]")
        robot = given(f"queue: {{queue: q, {watch_fields}}}, {trigger_fields}")
        api.post("/queues/q/items", [{"reference": str(number)} for number in range(count)])
        return robot

    return fill_queue


@pytest.fixture
def work(world):
    """A function that runs jobs as a script with `for item in job.items()`. It returns the references taken."""

    def run_jobs(robot, ending_of):
        taken = []
        world.tick()
        for job_id in robot.take():
            script = robot.as_job(job_id)
            while item := script.post("/queues/q/take", {})["item"]:
                taken.append(item["reference"])
                ending = ending_of(item["reference"])
                if ending is None:
                    break
                script.post(f"/items/{item['id']}/settle", {"ending": ending, "error": "Traceback\nSAP is down"})
            robot.finish(job_id)
        return taken

    return run_jobs


def fail(_reference):
    return "system_failure"


def succeed(_reference):
    return "done"


def abandon(_reference):
    return None


def counts(api):
    return {status: count for status, count in api.get("/queues/q")["counts"].items() if count}


def test_ten_failures_in_a_row_pause_the_queue_and_send_one_message(world, fill, work, api, channel):
    robot = fill(200)
    assert len(work(robot, fail)) == 10
    world.tick(seconds=30)
    assert (counts(api), len(jobs())) == ({"new": 190, "failed": 10}, 1)
    assert [(incident.kind, incident.count) for incident in incidents()] == [("items_failed", 10), ("queue_paused", 1)]
    assert api.get("/incidents?queue=q")["count"] == 2
    assert world.recorded_alerts == ["Items in q have failed"]
    assert api.get("/jobs")["items"][0]["items"] == {"done": 0, "business_failed": 0, "system_failed": 10}
    assert "is paused" in api.get("/triggers/t/explain")["reason"]


def test_trials_back_off_cost_no_retry_and_one_success_resumes(world, fill, work, api):
    robot = fill(20, "pause_after_failures: 2", "min_items: 20")
    work(robot, fail)
    for number, minutes in enumerate([1, 2, 4, 8, 16, 30, 30], start=2):
        world.tick(seconds=minutes * 60 - 1)
        assert work(robot, fail) == []
        world.tick(seconds=1)
        assert work(robot, fail) == [str(number)]
    assert counts(api) == {"new": 18, "failed": 2}
    assert {item.retries for item in Item.objects.all()} == {0}
    world.tick(minutes=30)
    assert len(work(robot, succeed)) == 18
    assert (open_kinds(), api.get("/queues/q")["paused"]) == (["items_failed"], False)


def test_items_that_have_all_been_tried_take_turns(world, fill, work):
    robot = fill(3, "pause_after_failures: 1")
    taken = work(robot, fail)
    for _ in range(4):
        world.tick(minutes=30)
        taken += work(robot, fail)
    assert taken == ["0", "1", "2", "1", "2"]


def test_only_different_items_count_and_business_failures_do_not(fill, work, api):
    endings = {"0": "system_failure", "4": "done", "5": "system_failure", "6": "done"}
    robot = fill(7, "pause_after_failures: 2, max_retries: 5")
    work(robot, lambda reference: endings.get(reference, "business_failure"))
    assert counts(api) == {"done": 2, "failed": 5}
    assert [(incident.kind, incident.count) for incident in incidents()] == [("items_failed", 2)]
    assert api.get("/jobs")["items"][0]["items"] == {"done": 2, "business_failed": 3, "system_failed": 2}


def test_zero_never_pauses_and_ends_a_pause(fill, work):
    robot = fill(15, "pause_after_failures: 1")
    work(robot, fail)
    apply("queues: [{name: q, pause_after_failures: 0}]")
    assert (len(work(robot, fail)), open_kinds()) == (14, ["items_failed"])


def test_a_paused_queue_is_not_empty(world, fill, work, api):
    robot = fill(2, "pause_after_failures: 2", "complete_when_empty: true")
    work(robot, fail)
    world.tick(minutes=5)
    assert api.get("/triggers/t")["status"] == "idle"
    assert api.post("/queues/q/resume")["paused"] is False
    world.tick()
    assert (api.get("/triggers/t")["status"], open_kinds()) == ("completed", ["items_failed"])


def test_retry_includes_abandoned_items_only_on_request(fill, work, api):
    robot = fill(3)
    work(robot, lambda reference: None if reference == "2" else "system_failure")
    path = f"/incidents/{incidents()[0].pk}/retry"
    answer = api.post(path)
    assert (answer["status"], answer["count"], counts(api)) == ("open", 1, {"new": 2, "abandoned": 1})
    assert "1 abandoned item left out" in answer["message"]
    assert api.post(path, {"include_abandoned": True})["status"] == "resolved"
    assert counts(api) == {"new": 3}


def test_retry_of_the_items_of_a_paused_queue_makes_a_trial_at_once(fill, work, api):
    robot = fill(3, "pause_after_failures: 2")
    work(robot, fail)
    api.post(f"/incidents/{incidents()[0].pk}/retry")
    assert (len(work(robot, succeed)), open_kinds()) == (3, [])


def test_the_last_item_that_is_retried_marked_or_deleted_resolves_it(fill, work, api, admin_client):
    work(fill(3, "pause_after_failures: 3"), fail)
    first, second, third = Item.objects.order_by("pk")
    admin_client.post("/admin/queues/item/do/mark_done/", {"ids": first.pk, "confirmed": "1"})
    api.ok("DELETE", f"/items/{second.pk}")
    assert open_kinds() == ["items_failed", "queue_paused"]
    api.post(f"/items/{third.pk}/retry")
    assert open_kinds() == ["queue_paused"]


def test_an_item_that_fails_after_a_dismissal_has_a_new_incident(fill, work, api):
    robot = fill(2)
    work(robot, fail)
    api.post(f"/incidents/{incidents()[0].pk}/dismiss")
    api.post("/queues/q/items", {})
    work(robot, abandon)
    assert [(incident.status, incident.count) for incident in incidents()] == [("dismissed", 2), ("open", 1)]
    api.ok("DELETE", "/triggers/t")
    api.ok("DELETE", "/queues/q?force=true")
    assert open_kinds() == []


def test_a_job_that_did_none_of_its_items_is_no_success(world, fill, work, api):
    robot = fill(2, trigger_fields="expect_every: 1h")
    world.tick(minutes=50)
    work(robot, fail)
    world.tick(minutes=10)
    assert "did none of its items" in incidents(kind="overdue")[0].detail
    api.post("/queues/q/items", {})
    work(robot, succeed)
    world.tick()
    assert open_kinds() == ["items_failed"]


def test_the_repeat_of_a_job_for_one_item_has_that_item(world, fill, api):
    robot = fill(1, watch_fields="item_status: in_progress")
    world.tick()
    [failed] = robot.work(exit_code=1)
    api.post(f"/jobs/{failed}/run-again")
    assert counts(api) == {"in_progress": 1}
    [repeat] = robot.work()
    assert (counts(api), open_kinds()) == ({"done": 1}, [])
    assert api.refusal("POST", f"/jobs/{repeat}/run-again")[1].endswith("is done, so it is not run again.")


def test_a_trial_that_is_under_way_keeps_the_next_waiting(world, fill, work, api):
    robot = fill(5, "pause_after_failures: 1")
    work(robot, fail)
    assert api.get("/queues/q")["next_trial_at"].startswith(f"{timezone.now() + timedelta(minutes=1):%Y-%m-%dT%H:%M}")
    world.tick(minutes=1)
    [job_id] = robot.take()
    assert robot.as_job(job_id).post("/queues/q/take", {})["item"]
    world.tick(minutes=10)
    assert api.post("/queues/q/take", {})["item"] is None


def test_a_jobs_page_lists_its_items(fill, work, admin_client):
    work(fill(2), lambda reference: "done" if reference == "0" else "system_failure")
    summary = "1 done, 1 failed for a system reason"
    assert summary in admin_client.get("/admin/robots/job/").text
    page = admin_client.get(jobs()[0].get_absolute_url()).text
    failed, done = (page.index(str(item)) for item in Item.objects.order_by("-pk"))
    assert (summary in page, failed < done) == (True, True)
    assert admin_client.get(f"/admin/queues/item/?job={jobs()[0].pk}").context["cl"].result_count == 2


@pytest.mark.parametrize("style", ["openorchestrator", ""])
@pytest.mark.parametrize(("path", "body"), [("set-status", {"status": "done", "message": None}), ("delete", {})])
def test_no_job_can_change_another_jobs_item_through_the_openorchestrator_routes(robot, run, api, style, path, body):
    apply(f"robots: [{{name: r, slots: 2}}]\nqueues: [{{name: q}}]\nprocesses: [{{name: p, style: '{style}'}}]")
    api.post("/queues/q/items", {})
    owner, intruder = run(), run()
    robot.take()
    robot.as_job(owner).post("/queues/q/take", {})
    body = body | {"id": str(Item.objects.get().uid)}
    assert robot.as_job(intruder).refusal("POST", f"/openorchestrator/{path}", body)[0] == (409 if style else 403)
    assert (Item.objects.get().job_id, counts(api)) == (owner, {"in_progress": 1})


@pytest.mark.parametrize("exit_code", [0, 1])
def test_a_script_that_ends_before_its_trial_does_not_run_in_a_tight_loop(world, fill, work, exit_code):
    robot = fill(5, "pause_after_failures: 1")
    work(robot, fail)
    world.tick(minutes=1)
    for _ in range(5):
        for job_id in robot.take():
            robot.finish(job_id, exit_code=exit_code)
        world.run_tasks()
    assert len(jobs()) == 2


def test_retry_of_a_job_takes_its_abandoned_item_only_on_request(world, fill, api):
    robot = fill(1, watch_fields="item_status: in_progress")
    world.tick()
    robot.work(exit_code=-9, was_interrupted=True)
    path = f"/incidents/{incidents(kind='job_failed')[0].pk}/retry"
    assert ("is abandoned" in api.post(path)["message"], counts(api)) == (True, {"abandoned": 1})
    api.post(path, {"include_abandoned": True})
    robot.work()
    assert (counts(api), open_kinds()) == ({"done": 1}, [])


def test_an_openorchestrator_robot_sees_no_next_item_in_a_paused_queue(world, fill, work, run):
    robot = fill(3, "pause_after_failures: 1")
    work(robot, fail)
    job_id = run()
    robot.take()
    body = {"queue": "q", "reference": None, "take": False}
    assert robot.as_job(job_id).post("/openorchestrator/next", body) == {"element": None}
