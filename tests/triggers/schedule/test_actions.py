"""Set next run, Backfill and Reset."""

import pytest

from tests.support.world import events, jobs, outcomes
from tests.triggers.schedule.helpers import started_times


def test_set_next_run_moves_one_firing(world, given, api):
    robot = given("schedule: {cron: 0 12 * * *}")
    assert api.refusal("POST", "/triggers/t/next-run", {"at": "2027-01-01 10:00"}) == (422, "at: This time has passed.")
    assert api.post("/triggers/t/next-run", {"at": "2027-01-04 10:00"})["next_run"].startswith("2027-01-04T10:00")
    for at in ("04 10:00", "04 12:00", "05 12:00"):
        world.tick(f"2027-01-{at}")
        robot.work()
    assert started_times() == ["04 10:00", "05 12:00"]


def test_backfill_runs_the_firings_of_a_past_range_that_have_not_started(world, given, api):
    robot = given("schedule: {cron: 0 9 * * *, missed: skip}")
    world.tick("2027-01-04 09:00")
    robot.work()
    world.tick("2027-01-05 12:00")
    span = {"start": "2027-01-03", "end": "2027-01-09"}
    assert [api.post("/triggers/t/backfill", span)["events"] for _ in range(2)] == [2, 0]
    world.tick()
    robot.work()
    assert started_times() == ["03 09:00", "04 09:00", "05 09:00"]
    assert len(jobs()) == 3


@pytest.mark.parametrize(("rule", "moved_to"), [("0 17 * * *", "09:00"), ("0 9 * * *", "17:00")])
def test_a_moved_firing_survives_an_edit_of_the_calendar_and_a_pause(world, given, api, rule, moved_to):
    robot = given(f"calendar: Denmark, schedule: {{cron: {rule}}}")
    api.post("/triggers/t/next-run", {"at": f"2027-01-04 {moved_to}"})
    world.tick("2027-01-04 09:00")
    world.jump("2027-01-04 10:00")
    api.ok("PATCH", "/calendars/Denmark", {"days_off": ["2027-06-01"]})
    api.post("/triggers/t/disable")
    api.post("/triggers/t/enable")
    robot.work()
    world.tick("2027-01-04 17:00")
    assert started_times() == [f"04 {moved_to}"]


def test_reset_of_a_waiting_or_paused_one_time_schedule_gives_exactly_one_job(world, given, api):
    robot = given("only_between: 10:00-17:00, schedule: {once: 2027-01-04 09:00}")
    world.tick("2027-01-04 09:00")
    api.post("/triggers/t/reset")
    world.tick("2027-01-04 10:00")
    assert len(robot.work()) == 1
    for action in ("disable", "reset", "enable"):
        api.post(f"/triggers/t/{action}")
    assert len(robot.work()) == 1


def test_a_firing_that_was_brought_forward_is_neither_caught_up_nor_backfilled(world, given, api):
    world.jump("2027-01-08 13:00")
    robot = given("calendar: Denmark, schedule: {cron: 0 12 * * *}")
    api.post("/triggers/t/next-run", {"at": "2027-01-08 15:00"})
    for at in ("08 15:00", "11 12:30"):
        world.tick(f"2027-01-{at}")
        robot.work()
    assert started_times() == ["08 15:00"]
    assert api.post("/triggers/t/backfill", {"start": "2027-01-09", "end": "2027-01-12"})["events"] == 0


def test_backfill_leaves_out_a_firing_that_was_replayed(world, given, api):
    given("schedule: {cron: 0 9 * * *, missed: skip}")
    world.tick("2027-01-05 12:00")
    api.post(f"/events/{events()[0].pk}/replay")
    api.post("/triggers/t/backfill", {"start": "2027-01-04", "end": "2027-01-06"})
    assert outcomes() == ["skipped", "waiting", "started"]


def test_two_firings_that_were_brought_forward_do_not_run_again_at_their_own_times(world, given, api):
    robot = given("schedule: {cron: 0 12 * * *}")
    for at in ("09:00", "10:00"):
        api.post("/triggers/t/next-run", {"at": f"2027-01-04 {at}"})
        world.tick(f"2027-01-04 {at}")
        robot.work()
    for day in (4, 5, 6):
        world.tick(f"2027-01-0{day} 12:00")
        robot.work()
    assert started_times() == ["04 09:00", "04 10:00", "06 12:00"]
