"""`expect_every` and `expect_by` raise an alert when a trigger has not succeeded in time."""

from orchestrator.models import Incident


def alerts():
    """Returns the first sentence of each incident about a missing success, and whether the incident is closed."""
    return [
        (incident.detail.partition(". ")[0], bool(incident.closed_at))
        for incident in Incident.objects.filter(kind="overdue")
    ]


def test_expect_every_counts_only_opening_hours_and_a_success_ends_the_alert(world, given):
    world.jump("2027-01-08 15:00")
    robot = given("calendar: Denmark, only_between: 08:00-17:00, expect_every: 3h, schedule: {cron: 0 10 * * *}")
    world.tick("2027-01-11 08:59")
    assert alerts() == []
    world.tick("2027-01-11 09:00")
    world.tick("2027-01-11 10:00")
    assert alerts() == [("Nothing has succeeded for 3h, since 2027-01-08 15:00:00", False)]
    robot.work()
    world.tick()
    assert [has_ended for _, has_ended in alerts()] == [True]


def test_a_missed_expect_by_raises_one_alert_but_not_on_a_holiday(world, given):
    world.jump("2027-03-24 08:00")
    robot = given("calendar: Denmark, expect_by: 10:00, schedule: {cron: 0 9 * * *}")
    world.tick("2027-03-24 09:00")
    robot.work()
    for day in range(24, 30):  # The 25th to the 29th are the Easter holidays.
        world.tick(f"2027-03-{day} 10:01")
    assert alerts() == []
    for at in ("09:00", "10:00", "10:01"):
        world.tick(f"2027-03-30 {at}")
    assert alerts() == [("It was due from 2027-03-30 09:00:00, and had not succeeded by 10:00", False)]


def test_a_run_in_the_evening_is_expected_by_the_morning(world, given):
    given("expect_by: 06:00, schedule: {cron: 0 22 * * *}")
    world.tick("2027-01-05 06:00")
    assert len(alerts()) == 1


def test_data_is_expected_on_each_working_day_but_not_before_the_trigger_existed(world, given):
    given("calendar: Denmark, expect_by: 07:00, webhook: {}")
    world.tick()
    assert alerts() == []
    world.tick("2027-01-05 07:00")
    assert len(alerts()) == 1
