"""The steps of `job_end.end_job`: what each one does, and in which order they run."""

import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from orchestrator.models import Incident
from queues.models import Item, QueueState
from robots.dispatch import fleet_lock
from robots.models import Job, Status
from tests.support.world import apply, events, jobs, outcomes, trigger
from triggers.engine import intake
from triggers.engine.events import finished_its_data
from triggers.engine.job_end import JobEnd, end_job
from triggers.engine.state.health import TriggerHealth
from triggers.engine.state.timer import TriggerTimer

WEBHOOK = "webhook: {}"
SUCCEEDED = {"exit_code": 0}
STOPPED = {"exit_code": 0, "was_asked_to_stop": True}


@pytest.fixture
def start_job(world):
    """Records an event for the trigger `t`, and lets the robot start its job."""

    def start(robot):
        intake.record(trigger(), f"key-{len(events())}", {})
        world.tick()
        [job_id] = robot.take()
        return Job.objects.get(pk=job_id)

    return start


def take_item(api, robot, job):
    apply("queues: [{name: q}]")
    api.post("/queues/q/items", {})
    assert robot.as_job(job.pk).post("/queues/q/take", {})["item"]


def end(job, status, **fields):
    with fleet_lock():
        return end_job(job, status, "The reason.", **fields)


def open_titles():
    return [incident.title for incident in Incident.objects.filter(closed_at=None).order_by("pk")]


def writes_in(queries):
    """Returns the verb and the table of each statement that writes, in order."""
    matches = [re.match(r'(INSERT|UPDATE|DELETE)(?: INTO| FROM)? "(\w+)"', query["sql"]) for query in queries]
    return [match.groups() for match in matches if match]


def first_uses(queries, *models):
    """Returns these models in the order in which the queries first read or write their tables."""

    def first_use(model):
        table = re.compile(rf'(FROM|INTO|UPDATE) "{model._meta.db_table}"')
        return next(number for number, query in enumerate(queries) if table.search(query["sql"]))

    return sorted(models, key=first_use)


def test_the_order_is_job_then_items_then_trigger_then_incident(given, start_job, api):
    """This is the order of the locks. Another order can deadlock on PostgreSQL."""
    robot = given(WEBHOOK)
    job = start_job(robot)
    take_item(api, robot, job)
    with CaptureQueriesContext(connection) as queries:
        end(job, Status.FAILED, exit_code=1)
    in_order = [Job, Item, QueueState, Incident, TriggerTimer, TriggerHealth]
    assert first_uses(queries, *reversed(in_order)) == in_order
    assert [table for _verb, table in writes_in(queries)][-2:] == [Incident._meta.db_table, Job._meta.db_table]
    assert (Item.objects.get().status, trigger().health.failed_jobs) == ("abandoned", 1)
    assert "A job of t failed" in open_titles()


def test_the_repeat_is_created_after_the_status_and_before_the_items(given, start_job, api):
    robot = given(WEBHOOK)
    apply("processes: [{name: p, retries: 1}]")
    job = start_job(robot)
    take_item(api, robot, job)
    with CaptureQueriesContext(connection) as queries:
        end(job, Status.FAILED, exit_code=1)
    writes = writes_in(queries)
    job_table = Job._meta.db_table
    assert writes[0] == ("UPDATE", job_table)
    assert writes.index(("INSERT", job_table)) < writes.index(("UPDATE", Item._meta.db_table))


def test_a_job_that_another_process_has_ended_has_no_further_effect(given, start_job):
    robot = given(WEBHOOK)
    apply("processes: [{name: p, retries: 1}]")
    outdated = start_job(robot)
    robot.finish(outdated.pk)
    with CaptureQueriesContext(connection) as queries:
        assert end(outdated, Status.FAILED, exit_code=1) == JobEnd(has_ended=False)
    assert {table for _verb, table in writes_in(queries)} <= {Job._meta.db_table}
    assert [job.status for job in jobs()] == ["succeeded"]


def test_a_job_does_not_end_if_the_callers_condition_no_longer_matches(given, start_job):
    job = start_job(given(WEBHOOK))
    assert not end(job, Status.LOST, only_if={"heard_at__lt": job.heard_at}).has_ended
    assert (jobs()[0].status, open_titles()) == ("running", [])


def test_an_error_in_the_last_step_undoes_the_earlier_ones(given, start_job, api, monkeypatch):
    def fail_to_report(*_args, **_kwargs):
        raise RuntimeError("The incident cannot be stored.")

    robot = given(WEBHOOK)
    job = start_job(robot)
    take_item(api, robot, job)
    monkeypatch.setattr("triggers.engine.job_incidents.report_result", fail_to_report)
    with pytest.raises(RuntimeError):
        end(job, Status.FAILED, exit_code=1)
    assert (jobs()[0].status, Item.objects.get().status) == ("running", "in_progress")
    assert trigger().health.failed_jobs == 0


def test_a_failure_counts_and_alerts_only_when_no_repeat_follows(given, start_job):
    robot = given(WEBHOOK)
    apply("processes: [{name: p, retries: 1}]")
    robot.finish(start_job(robot).pk, exit_code=1)
    _, repeat = jobs()
    assert events()[0].job == repeat
    assert (trigger().health.failed_jobs, open_titles()) == (0, [])

    assert robot.work(exit_code=1) == [repeat.pk]
    assert (trigger().health.failed_jobs, open_titles()) == (1, ["A job of t failed"])
    assert trigger().totals.runs == 1


def test_the_late_result_of_a_lost_job_takes_its_events_back_and_counts(given, start_job):
    robot = given(WEBHOOK)
    apply("processes: [{name: p, safe_to_repeat: true}]")
    job = start_job(robot)
    end(job, Status.LOST)
    assert events()[0].job == jobs()[1]
    assert trigger().totals.last_success is None

    robot.finish(job.pk)
    assert [job.status for job in jobs()] == ["succeeded", "cancelled"]
    assert events()[0].job == job
    assert trigger().totals.last_success == timezone.now()


def test_the_late_result_of_a_lost_job_settles_the_item_that_was_abandoned(world, given, api):
    apply("queues: [{name: q}]")
    robot = given("queue: {queue: q, item_status: in_progress}")
    api.post("/queues/q/items", {})
    world.tick()
    [job_id] = robot.take()
    end(jobs()[0], Status.LOST)
    assert Item.objects.get().status == "abandoned"
    assert "A job of t is lost" in open_titles()

    robot.finish(job_id)
    assert Item.objects.get().status == "done"
    assert "A job of t is lost" not in open_titles()


def test_a_test_job_alerts_but_changes_nothing_in_its_trigger(given, api):
    robot = given(f"{WEBHOOK}, disable_after_failures: 1")
    api.post("/triggers/t/test")
    assert robot.work(exit_code=1)
    assert (trigger().health.failed_jobs, trigger().health.failure) == (0, "")
    assert open_titles() == ["A job of t failed"]

    api.post("/triggers/t/test")
    assert robot.work()
    assert (trigger().totals.runs, trigger().totals.last_success) == (0, None)


def test_a_test_job_that_cannot_start_fails_its_event_and_is_not_tried_again(given, api):
    robot = given(WEBHOOK)
    api.post("/triggers/t/test")
    robot.work(cannot_start="No such file.")
    assert [(event.outcome, event.reason, event.due_at) for event in events()] == [("failed", "No such file.", None)]


def test_a_job_that_cannot_start_gives_its_run_back_and_is_not_repeated(given, start_job):
    robot = given(WEBHOOK)
    apply("processes: [{name: p, retries: 1}]")
    robot.finish(start_job(robot).pk, cannot_start="No such file.")
    assert (len(jobs()), outcomes()) == (1, ["failed"])
    assert events()[0].due_at > timezone.now()
    assert (trigger().totals.runs, trigger().health.failed_jobs) == (0, 0)
    assert open_titles() == ["A job of t could not start"]


@pytest.mark.parametrize("was_requested", [True, False])
def test_an_interruption_is_no_failure_and_is_an_error_only_if_nobody_asked(given, start_job, api, was_requested):
    robot = given(WEBHOOK)
    job = start_job(robot)
    if was_requested:
        api.post(f"/jobs/{job.pk}/interrupt")
    robot.finish(job.pk, exit_code=-9, was_interrupted=True)
    assert (jobs()[0].status, trigger().health.failed_jobs) == ("interrupted", 0)
    assert open_titles() == ([] if was_requested else ["A job of t was interrupted"])
    assert trigger().health.last_error == ("" if was_requested else jobs()[0].reason)


def test_the_trigger_is_to_be_evaluated_only_if_an_event_is_waiting(given, start_job):
    robot = given(WEBHOOK)
    assert end(start_job(robot), Status.SUCCEEDED) == JobEnd(has_ended=True)

    job = start_job(robot)
    intake.record(trigger(), "waiting", {})
    assert end(job, Status.SUCCEEDED) == JobEnd(has_ended=True, trigger_to_evaluate=trigger().pk)


def test_a_job_can_end_after_its_trigger_was_deleted(given, start_job, api):
    robot = given(WEBHOOK)
    job = start_job(robot)
    api.ok("DELETE", "/triggers/t")
    robot.finish(job.pk)
    assert jobs()[0].status == "succeeded"


@pytest.mark.parametrize("result", [SUCCEEDED, STOPPED], ids=["succeeded", "stopped"])
def test_a_job_that_ended_cleanly_is_a_success_for_its_schedule(world, given, result):
    robot = given("schedule: {interval: 1m}")
    world.tick(minutes=1)
    robot.work(exit_code=1)
    assert (trigger().health.failed_jobs, open_titles()) == (1, ["A job of t failed"])

    world.tick(minutes=1)
    robot.work(**result)
    assert (trigger().health.failed_jobs, trigger().health.last_error, open_titles()) == (0, "", [])
    assert trigger().totals.last_success == timezone.now()


@pytest.mark.parametrize(
    ("result", "ended_cleanly", "is_finished"),
    [(SUCCEEDED, True, True), (STOPPED, True, False), ({"exit_code": 1}, False, False)],
    ids=["succeeded", "stopped", "failed"],
)
def test_only_a_job_that_succeeded_has_finished_its_data(world, given, tmp_path, result, ended_cleanly, is_finished):
    """A script that was asked to stop may have left its file half done, so the file must not be deleted."""
    invoice = tmp_path / "invoice.pdf"
    invoice.write_text("x")
    robot = given(f"file: {{path: {tmp_path}, when: [exists], stable_for: 0s, after: delete}}")
    for _ in range(3):
        world.tick(minutes=1)
        robot.work(**result)
    world.tick(minutes=1)

    [job] = jobs()
    assert job.ended_cleanly == ended_cleanly
    assert Job.objects.filter(finished_its_data("events")).exists() == is_finished
    assert invoice.exists() != is_finished
