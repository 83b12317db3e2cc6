"""What happens to the firings that were missed while the server was down."""

from datetime import timedelta

import pytest

from tests.support.world import events, jobs, trigger, utc
from tests.triggers.schedule.helpers import HOURLY, started_times

EVERY_HOUR_FOR_THREE_DAYS = [f"{utc('2027-01-04 09:00') + timedelta(hours=hours):%d %H:%M}" for hours in range(72)]


@pytest.mark.parametrize(
    ("missed", "expected", "skipped"),
    [("run_once", ["07 08:00"], 71), ("skip", [], 72), ("run_all", EVERY_HOUR_FOR_THREE_DAYS, 0)],
)
def test_each_missed_policy_after_three_days_of_downtime(world, given, missed, expected, skipped):
    robot = given(f"schedule: {{cron: 0 * * * *, missed: {missed}}}")
    world.tick("2027-01-07 08:30")
    robot.work()
    assert started_times() == expected
    assert [event.job_id for event in events() if event.job] == [job.pk for job in jobs()]
    skipped_events = [event for event in events() if event.outcome == "skipped"]
    if skipped:
        [summary] = skipped_events
        assert summary.count == skipped
        assert summary.reason.startswith(f"{skipped} firings were missed")
    else:
        assert not skipped_events
    assert {event.is_misfire for event in events()} == {True}
    assert trigger().timer.next_due == utc("2027-01-07 09:00")


@pytest.mark.parametrize("missed", ["run_once", "skip", "run_all"])
def test_three_missed_days_of_a_one_second_rule_do_not_get_an_event_for_each_firing(world, given, missed):
    robot = given(f"schedule: {{interval: 1s, missed: {missed}}}")
    world.tick("2027-01-07 08:00")
    assert len(events()) <= 501
    if missed == "run_all":
        robot.finish(*robot.take())
        assert [event.at.second for event in events() if event.job] == [1, 2]
    else:
        assert sum(event.count for event in events()) == 3 * 86400
        assert len(jobs()) == 1


def test_the_job_for_missed_firings_is_skipped_outside_the_hours(world, given):
    given(f"{HOURLY}, only_between: 08:00-17:00")
    world.tick("2027-01-04 20:00")
    assert not jobs()
    assert events()[-1].reason == "The time is outside the trigger's hours, 08:00-17:00 (UTC)."


def test_missed_firings_still_run_after_the_trigger_has_ended(world, given):
    robot = given("ends_at: 2027-01-04 10:30, schedule: {cron: 0 * * * *, missed: run_all}")
    world.tick("2027-01-05 08:00")
    robot.work()
    assert started_times() == ["04 09:00", "04 10:00"]


def test_the_job_for_missed_firings_waits_for_the_first_heartbeat_after_downtime(world, given):
    robot = given(f"{HOURLY}, when_busy: skip")
    robot.is_silent = True
    world.tick("2027-01-04 09:30")
    robot.is_silent = False
    world.tick(seconds=2)
    assert started_times() == ["04 09:00"]
