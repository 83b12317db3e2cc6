"""January 2027 begins with a holiday on a Friday, and its last working day is Friday the 29th."""

import pytest

from tests.support.world import apply, events, trigger, utc

THIRD = "repeat: monthly, working_day: 3, at: ['09:00']"
LAST = "repeat: monthly, working_day: last, at: ['09:00']"


@pytest.fixture
def course(world, given):
    """Each step is a time to go on to, or the calendar's new days off in January. Returns the firings that ran."""

    def follow(rule, *steps):
        robot = given(f"calendar: Denmark, schedule: {{{rule}}}")
        for step in steps:
            if isinstance(step, str):
                while (due := trigger().state.next_due) and due < utc(f"2027-{step}"):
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
    assert [event.reason for event in events() if event.outcome == "skipped"] == [
        "A change to the calendar has moved this firing here, but it has already run."
    ]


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
