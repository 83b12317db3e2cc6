"""What the console shows about triggers: imports and copies."""

from django.core.files.uploadedfile import SimpleUploadedFile

from tests.support.world import open_kinds, trigger, utc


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


def test_several_triggers_are_copied_at_once_and_disabled(given, admin_client):
    for name in "tu":
        given("schedule: {cron: 0 9 * * *}", name=name)
    selected = [trigger(name).pk for name in "tu"]
    admin_client.post("/admin/triggers/trigger/", {"action": "copy", "_selected_action": selected})
    assert [trigger(f"{name} (copy)").enabled for name in "tu"] == [False, False]


def test_triggers_are_sorted_by_the_next_run_that_is_shown(world, given, admin_client, tmp_path):
    given("webhook: {}", name="never")
    given("schedule: {interval: 1m}", name="soon")
    given("schedule: {cron: 0 20 * * *}", name="late")
    given(f"file: {{path: {tmp_path}}}", name="polled")
    trigger("polled").polls.update(due_at=utc("2027-01-04 12:00"))
    rows = admin_client.get("/admin/triggers/trigger/?o=7").context["cl"].result_list
    assert [row.name for row in rows] == ["soon", "polled", "late", "never"]
