"""January 2027 begins with a holiday on a Friday, and its last working day is Friday the 29th."""

import random

import pytest
from django.utils import timezone

from tests.support.world import apply, events, trigger, utc
from triggers.engine.expectations import what_is_missing
from triggers.schedule.occurrences import ALREADY_RUN

THIRD = "repeat: monthly, working_day: 3, at: ['09:00']"
LAST = "repeat: monthly, working_day: last, at: ['09:00']"


@pytest.fixture
def course(world, given):
    """Each step is a time to go on to, or the calendar's new days off in January. Returns the firings that ran."""

    def follow(rule, *steps):
        robot = given(f"calendar: Denmark, schedule: {{{rule}}}" if rule else "")
        for step in steps:
            if isinstance(step, str):
                while (due := trigger().timer.next_due) and due < utc(f"2027-{step}"):
                    world.tick(due)
                    robot.work()
                world.tick(f"2027-{step}")
            else:
                apply(f"calendars: [{{name: Denmark, days_off: {[f'2027-01-{day:02}' for day in step]}}}]")
                world.tick(seconds=1)
            robot.work()
        return [f"{event.at:%m-%d}" for event in events() if event.outcome == "started"]

    return follow


@pytest.mark.parametrize(
    "rule",
    [
        THIRD,
        "repeat: monthly, day: 6, at: ['09:00'], on_day_off: next",
        "cron: 0 9 6 * *, on_day_off: next",
        "once: 2027-01-06 09:00, on_day_off: next",
    ],
)
@pytest.mark.parametrize("changes", [[[6]], [[6], [6, 7]], [[6], [], [6]]])
def test_a_firing_that_has_run_does_not_run_again_where_it_is_moved_to(course, rule, changes):
    assert course(rule, "01-06 12:00", *changes, "01-20 12:00") == ["01-06"]
    assert [event.reason for event in events() if event.outcome == "skipped"] == [ALREADY_RUN]


def test_its_next_run_is_the_next_months(course, api):
    course(THIRD, "01-06 12:00", [4])
    assert api.get("/triggers/t")["next_run"].startswith("2027-02-03T09:00")


@pytest.mark.parametrize("rule", [LAST, "repeat: monthly, day: last, at: ['09:00'], on_day_off: previous"])
@pytest.mark.parametrize("changes", [[[29]], [[29], []]])
def test_a_firing_that_is_moved_into_the_past_runs_late_and_once(course, rule, changes):
    assert course(rule, "01-28 12:00", *changes, "03-01 12:00") == ["01-28", "02-26"]
    assert "moved the firing of 2027-01-29 09:00" in events()[0].note


def test_a_trigger_that_skips_missed_firings_says_why(course):
    assert course(f"{LAST}, missed: skip", "01-28 12:00", [29], "02-01 12:00") == []
    assert [(event.outcome, event.is_misfire) for event in events()] == [("skipped", True)]


def test_a_day_that_has_a_firing_of_its_own_keeps_it(course):
    assert course("cron: 0 9 * * *, on_day_off: next", "01-05 12:00", [5], "01-06 12:00") == ["01-04", "01-05", "01-06"]


def test_a_firing_that_is_moved_within_the_future_simply_runs_there(course):
    assert course(LAST, "01-20 12:00", [29], "02-01 12:00") == ["01-28"]
    assert len(events()) == 1


@pytest.mark.parametrize(
    ("rule", "steps", "ran"),
    [
        (THIRD, ["01-06 12:00", [6], "01-07 12:00", [6, 7], "01-20 12:00"], ["01-06"]),
        (LAST, ["01-20 12:00", [29], "01-28 12:00", [28, 29], [28], "02-01 12:00"], ["01-28"]),
        (
            "cron: '0 9 * * 1,5', on_day_off: previous",
            [[11], "01-08 12:00", [], "01-12 12:00"],
            ["01-04", "01-08", "01-11"],
        ),
    ],
)
def test_each_occasion_runs_once_through_several_changes(course, rule, steps, ran):
    assert course(rule, *steps) == ran


def test_a_firing_that_is_moved_to_before_the_trigger_was_made_still_runs(world, course):
    world.jump("2027-01-28 10:00")
    assert course(LAST, [29], "02-01 12:00") == ["01-28"]


def test_all_of_a_days_firings_go_with_it(course):
    rule = "repeat: monthly, working_day: last, at: ['09:00', '10:00', '15:00'], missed: run_all"
    assert course(rule, "01-28 12:00", [29], "02-01 12:00") == ["01-28"] * 3


def test_a_pause_makes_up_for_nothing(course, api):
    course(LAST, "01-28 08:00")
    api.post("/triggers/t/disable")
    course("", "01-28 12:00", [29])
    api.post("/triggers/t/enable")
    assert course("", "02-01 12:00") == []


def test_another_calendar_does_not_run_it_again(course, given):
    course(THIRD, "01-06 12:00")
    apply("calendars: [{name: Other, country: DK, days_off: [2027-01-06]}]")
    given("calendar: Other")
    assert course("", "02-04 12:00") == ["01-06", "02-03"]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("rule", ["working_day: 9", "day: 14, on_day_off: next", "day: 14, on_day_off: previous"])
def test_a_month_has_one_run_however_its_days_off_change(course, rule, seed):
    chance = random.Random(seed)
    steps = [step for day in range(11, 20) for step in (f"01-{day} 12:00", chance.sample(range(11, 19), 3))]
    assert len(course(f"repeat: monthly, at: ['09:00'], {rule}", *steps, "02-01 12:00")) == 1


class TestAFiringThatIsRuledOut:
    @pytest.fixture(autouse=True)
    def on_the_seventh(self, course):
        course(THIRD, "01-06 12:00", [6])

    def test_is_neither_expected_nor_backfilled(self, course, given, api):
        given("expect_by: '10:00'")
        course("", "01-07 12:00")
        assert what_is_missing(trigger(), timezone.now()) == ""
        assert api.post("/triggers/t/backfill", {"start": "2027-01-04", "end": "2027-01-10"})["events"] == 0

    def test_is_not_the_next_run_after_a_pause(self, api):
        api.post("/triggers/t/disable")
        assert api.post("/triggers/t/enable")["next_run"].startswith("2027-02-03")

    def test_leaves_its_time_free_for_set_next_run(self, course, api):
        api.post("/triggers/t/next-run", {"at": "2027-01-07 09:00"})
        assert course("", "03-04 12:00") == ["01-06", "01-07", "03-03"]

    def test_leaves_its_time_free_for_a_new_rule(self, course):
        assert course("cron: 0 9 * * *", "01-07 12:00") == ["01-06", "01-07"]
