"""What the console shows about triggers: imports, the forecast and copies."""

from datetime import timedelta

from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone

from operations.console.forecast import forecast
from robots.fleet import Fleet
from tests.support.world import open_kinds, trigger


def test_the_preview_of_an_import_says_what_will_be_changed(given, admin_client):
    given("schedule: {cron: 0 9 * * *}")
    file = SimpleUploadedFile("a.csv", b"name,process,schedule.cron\nt,p,0 10 * * *\nu,p,0 9 * * *\n")
    page = admin_client.post("/admin/triggers/trigger/import/", {"file": file, "encoding": ""}).text
    assert "To be changed: trigger t" in page
    assert "To be created: trigger u" in page


def test_maintenance_without_an_end_is_an_incident_and_makes_no_poll_overdue(world, given, api, tmp_path):
    given(f"file: {{path: {tmp_path}}}")
    api.post("/holds", {"name": "Upgrade"})
    world.tick(minutes=10)
    assert open_kinds() == ["maintenance"]
    assert api.get("/triggers/t")["overdue"] is False


def test_the_forecast_names_the_maintenance_for_every_job_that_it_delays(world, given, api):
    given("schedule: {interval: 1h}")
    api.post("/holds", {"name": "Upgrade"})
    runs = forecast([trigger()], Fleet(), timezone.now() + timedelta(hours=5)).runs
    assert [run.warning for run in runs[:4]] == ["It will be delayed by the maintenance Upgrade."] * 4


def test_several_triggers_are_copied_at_once_and_disabled(given, admin_client):
    for name in "tu":
        given("schedule: {cron: 0 9 * * *}", name=name)
    selected = [trigger(name).pk for name in "tu"]
    admin_client.post("/admin/triggers/trigger/", {"action": "copy", "_selected_action": selected})
    assert [trigger(f"{name} (copy)").enabled for name in "tu"] == [False, False]
