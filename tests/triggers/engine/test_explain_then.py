"""Explain gives the true reason for another time or a whole day."""

import pytest

from tests.support.world import apply

DAILY = "calendar: Denmark, schedule: {cron: 0 12 * * *}"


@pytest.fixture
def explain(api):
    return lambda at: api.get(f"/triggers/t/explain?at={at}")["reason"]


@pytest.mark.parametrize("new_time", ["2027-01-04 10:00:30", "2027-01-06 10:00:30"])
def test_a_moved_firing_and_its_new_time(given, api, explain, new_time):
    given(DAILY)
    api.post("/triggers/t/next-run", {"at": new_time})
    assert f"This firing was moved to {new_time} with Set next run." in explain("2027-01-04 12:00")
    assert explain(new_time[:16]) == f"It is due at {new_time}. That time was given with Set next run."


@pytest.mark.parametrize("fields", [DAILY, "webhook: {}"])
def test_planned_maintenance_is_named_if_it_covers_the_trigger(given, explain, fields):
    given(fields)
    plan = "duration: 2h, schedule: {cron: 0 11 * * 2}"
    apply(f"maintenance: [{{name: Other, tags: [other], {plan}}}, {{name: Upgrade, tags: [sap], {plan}}}]")
    answer = explain("2027-01-05 12:00")
    assert "Upgrade" in answer
    assert "waits until the maintenance has ended" in answer
    assert "aintenance" not in explain("2027-01-06 12:00")


def test_a_date_alone_means_the_whole_day(world, given, explain):
    given(f"only_between: 08:00-17:00, {DAILY}")
    world.tick("2027-01-04 12:00")
    assert "The event at 2027-01-04 12:00:00 is started." in explain("2027-01-04")
    assert explain("05.01.2027") == "It is due at 2027-01-05 12:00:00."
    assert "Good Friday" in explain("2027-03-26")
    assert "outside the trigger's hours" in explain("2027-01-05 00:00")
    given("schedule: {cron: 0 12 * * 1}")
    assert explain("2027-01-05").startswith("Its schedule has no firing on 2027-01-05.")


@pytest.mark.parametrize("fields", ["schedule: {interval: 15m}", "webhook: {}"])
def test_a_rule_is_shown_with_its_hours(given, api, fields):
    given(f"only_between: 08:00-17:00, {fields}")
    assert api.get("/triggers/t")["rule"].endswith(", within 08:00-17:00")


def test_the_next_run_of_a_polled_trigger_is_its_next_poll(world, given, api, tmp_path):
    given(f"file: {{path: {tmp_path}, poll_every: 1m}}")
    world.tick()
    assert api.get("/triggers/t")["next_run"].startswith("2027-01-04T08:00:59")
    assert "Its next poll is at" in api.get("/triggers/t/explain")["reason"]
    assert api.post("/triggers/t/disable")["next_run"] is None
