"""Jobs wait during a maintenance period, whether it is planned or started by hand."""

import pytest
from django.core.exceptions import ValidationError

from orchestrator.access.caller import Caller
from orchestrator.access.models import Role
from robots.models import MaintenancePeriod
from tests.support.world import Api, apply, events, jobs, outcomes, user_with

NINE_TO_ELEVEN = "name: m, schedule: {cron: 0 9 * * *}, duration: 2h"


@pytest.mark.parametrize("scope", ["", ", robots: [r]", ", tags: [sap]", ", group: g"])
def test_the_newest_firing_waits_during_maintenance_and_runs_afterwards(world, given, api, scope):
    robot = given("schedule: {cron: '0 9,10 * * *'}")
    apply(f"groups: [{{name: g}}]\nrobots: [{{name: r, groups: [g]}}]\nmaintenance: [{{{NINE_TO_ELEVEN}{scope}}}]")
    world.tick("2027-01-04 09:00")
    manual_job = api.post("/jobs", {"process": "p"})
    world.tick("2027-01-04 10:00")
    assert not robot.take()
    assert outcomes() == ["skipped", "waiting"]
    assert events()[1].reason == manual_job["reason"] == "Maintenance until 2027-01-04 11:00:00 (UTC): m."
    assert api.get("/maintenance/m")["status"] == "running"
    assert api.get("/robots/r")["status"] == ("online" if "tags" in scope else "maintenance")
    world.tick("2027-01-04 11:00")
    assert len(robot.work()) == 2
    assert events()[1].failed_attempts == 0


def test_a_job_for_a_group_goes_to_a_robot_that_is_not_in_maintenance(world, given):
    apply(
        f"groups: [{{name: g}}]\nrobots: [{{name: r, groups: [g]}}, {{name: s, groups: [g]}}]\nmaintenance: [{{{NINE_TO_ELEVEN}, robots: [r]}}]"
    )
    in_maintenance = given("schedule: {cron: 0 9 * * *}, group: g")
    other = world.robot("s")
    world.tick("2027-01-04 09:00")
    assert not in_maintenance.claim(jobs()[0].pk)
    assert other.take()


@pytest.mark.parametrize(
    ("choice", "expected_requests"), [("finish", []), ("stop", ["stop"]), ("interrupt", ["interrupt"])]
)
def test_running_jobs_finish_stop_or_are_interrupted_as_the_entry_says(world, given, api, choice, expected_requests):
    robot = given("schedule: {cron: '@yearly'}")
    apply(f"maintenance: [{{{NINE_TO_ELEVEN}, tags: [sap], running_jobs: {choice}}}]")
    api.post("/jobs", {"process": "p"})
    robot.take()
    world.tick("2027-01-04 09:00")
    response = robot.heartbeat()
    assert [request for request in ("stop", "interrupt") if response[request]] == expected_requests


def test_an_entry_saved_during_its_period_takes_effect_at_once_and_ends_when_disabled(world, given, api):
    robot = given("schedule: {cron: '@yearly'}")
    api.post("/jobs", {"process": "p"})
    apply("maintenance: [{name: m, schedule: {once: 2027-01-04 07:30}, duration: 1h}]")
    assert not robot.take()
    api.ok("PATCH", "/maintenance/m", {"enabled": False})
    world.tick()
    assert robot.take()
    assert MaintenancePeriod.objects.count() == 1


def test_a_period_can_be_started_and_ended_by_hand(world, given, api):
    robot = given("schedule: {cron: '@yearly'}")
    period = api.post("/holds", {"name": "SAP is down", "tags": ["sap"], "ends_at": "2027-01-04 14:00"})
    assert "SAP is down" in api.post("/jobs", {"process": "p"})["reason"]
    assert not api.post(f"/holds/{period['id']}/end")["in_force"]
    world.tick()
    assert robot.take()


def test_an_editors_maintenance_affects_only_their_own_folder(world, given, api):
    robot = given("schedule: {cron: '@yearly'}")
    apply("folders: [{name: Other}]")
    editor = user_with(Role.EDITOR, "Other")
    with pytest.raises(ValidationError, match="Only an administrator may put the whole server into maintenance"):
        apply(f"maintenance: [{{{NINE_TO_ELEVEN}, folder: Other}}]", Caller.for_user(editor))
    Api.of(editor).post("/holds", {"name": "SAP upgrade", "folder": "Other", "tags": ["sap"]})
    api.post("/jobs", {"process": "p"})
    assert robot.take()
