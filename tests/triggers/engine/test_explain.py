"""Explain says why a trigger did or did not run."""

from urllib.parse import quote

import pytest

from tests.support.world import apply, events, jobs, outcomes, trigger
from triggers.engine import intake, pauses


@pytest.fixture
def explain(api):
    def reason_at(at=""):
        return api.get(f"/triggers/t/explain?at={quote(at)}")["reason"]

    return reason_at


def test_explain_says_why_the_trigger_is_not_running_now(world, given, explain, api):
    robot = given("only_between: 09:00-17:00, schedule: {cron: 0 9 * * *}")
    assert explain().startswith("The scheduler is not running.")
    world.tick()
    assert (
        explain()
        == "The time is outside the trigger's hours, 09:00-17:00 (UTC). Its next firing is at 2027-01-04 09:00:00."
    )
    robot.is_silent = True
    world.tick(hours=1)
    assert f"Job {jobs()[0].pk} is pending. No robot is free: r is offline." in explain()


def test_explain_says_what_happened_at_a_given_time(world, given, explain, api):
    world.jump("2027-03-23 08:00")
    robot = given("calendar: Denmark, schedule: {cron: '0 9,15 * * *', missed: skip}")
    world.tick("2027-03-23 09:00")
    robot.work(exit_code=3)
    api.post("/triggers/t/disable", {"reason": "SAP upgrade", "until": "2027-03-24 12:00"})
    for at in ("03-24 12:00", "03-25 09:00", "03-25 15:00", "04-09 12:00"):
        world.tick(f"2027-{at}")
    about_the_failed_job = explain("23.03.2027 09:00")
    assert (
        "is failed. It started at 2027-03-23 09:00:00 on r. The script ended with exit code 3." in about_the_failed_job
    )
    assert explain("2027-03-23 15:00").startswith(
        "The trigger was paused by admin at 2027-03-23 09:00:00, until 2027-03-24 12:00:00: SAP upgrade"
    )
    assert "2027-03-25 is a day off in calendar Denmark: Maundy Thursday." in explain("2027-03-25 15:00")
    assert "firings were missed" in explain("2027-04-06 15:00")
    assert explain("2027-04-06 10:00").startswith("Its schedule has no firing at 2027-04-06 10:00:00.")
    assert explain("2027-03-01 09:00") == "The trigger starts at 2027-03-23 08:00:00."
    assert explain("2027-04-12 09:00") == "It is due at 2027-04-12 09:00:00."


def test_a_queue_trigger_says_how_far_it_is_from_its_threshold(world, given, explain):
    apply("queues: [{name: q}]")
    given("queue: {queue: q, min_items: 5}")
    world.tick()
    assert explain() == "The queue q has 0 available items. A job starts when it has 5."


@pytest.mark.parametrize(("skip", "expected"), [("false", ["started"] * 2), ("true", ["skipped"])])
def test_enabling_a_trigger_runs_its_backlog_unless_that_is_skipped(world, given, api, tmp_path, skip, expected):
    given(f"max_concurrent: 0, file: {{path: {tmp_path}, stable_for: 0s}}")
    api.post("/triggers/t/disable")
    intake.record(trigger(), "stored", {"name": "stored"})
    (tmp_path / "not polled yet").write_text("x")
    assert pauses.backlog_size(trigger()) == 2
    api.post(f"/triggers/t/enable?skip_backlog={skip}")
    world.tick(seconds=5)
    assert outcomes() == expected


def test_a_copy_is_disabled_and_has_no_history(world, given, api):
    given("priority: high, schedule: {interval: 1m}")
    world.tick(minutes=1)
    copied = api.post("/triggers/t/copy", {"name": "u"})
    assert (copied["priority"], copied["status"], copied["last_run"], events("u")) == ("high", "paused", None, [])
