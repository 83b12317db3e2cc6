"""What each role may do, and that a folder's users learn nothing of another folder."""

import re

import pytest

from orchestrator.access.models import Folder, Role
from orchestrator.console.display import list_url
from orchestrator.editing import registry
from robots.models import MaintenancePeriod
from tests.orchestrator.console import crawling
from tests.orchestrator.console.crawling import client_of
from tests.support.world import Api, apply, trigger, user_with


@pytest.fixture(autouse=True)
def _two_folders(world):
    """Every name that the members of Sales must not see has "private" in it."""
    apply("""
        folders: [{name: Sales}, {name: private-folder}, {name: private-third}]
        groups:
          - {name: private-group, folder: private-folder}
          - {name: pool, folder: private-folder, shared_with: [Sales]}
        robots: [{name: r, folder: private-folder, groups: [private-group, pool], shared_with: [Sales, private-third]}]
        calendars: [{name: days, folder: private-folder, shared_with: [Sales]}]
        processes: [{name: p, folder: Sales, command: ["true"], tags: [sap]}]
        triggers: [{name: t, folder: Sales, process: p, schedule: {interval: 1m}}]
    """)


def test_shared_objects_and_maintenance_name_nothing_of_another_folder(world, api):
    world.robot()
    api.post("/holds", {"name": "private-reason", "folder": "private-folder", "tags": ["sap"]})
    api.post("/jobs", {"process": "p"})
    world.tick(minutes=1)
    user = user_with(Role.EDITOR, "Sales")
    client, own_api = client_of(user), Api.of(user)

    urls = [
        url
        for url in crawling.page_urls(objects_per_model=2)
        if not re.search(r"autocomplete|history|delete|/log/|\?q=", url)
    ]
    assert [url for url in urls if b"private-" in client.get(url).getvalue()] == []
    for path in (
        "/robots",
        "/robots/r",
        "/groups",
        "/calendars/days",
        "/holds",
        "/jobs",
        "/events",
        "/triggers/t/explain",
    ):
        assert "private-" not in str(own_api.get(path)), path
    assert "set up in another folder" in str(own_api.get("/jobs"))
    assert own_api.get("/robots/r")["groups"] == ["pool"]
    assert own_api.get("/robots?folder=private-folder")["count"] == 0
    owner = client_of(user_with(Role.VIEWER, "private-folder"))
    assert "pool, private-group" in owner.get("/admin/robots/robot/").text
    assert "private-reason" in owner.get("/admin/").text


def test_the_banner_of_the_whole_server_is_in_the_time_zone_of_the_form(admin_client):
    admin_client.cookies["timezone"] = "Asia/Tokyo"
    form = {"name": "Upgrade", "ends_at": "2027-01-05 14:00", "folder": 1, "running_jobs": "finish"}
    admin_client.post(f"{list_url(MaintenancePeriod)}add/", form)
    viewer = client_of(user_with(Role.VIEWER, "Sales"))
    viewer.cookies["timezone"] = "Asia/Tokyo"
    assert "Maintenance until 2027-01-05 14:00:00 (Asia/Tokyo): Upgrade." in viewer.get("/admin/").text


@pytest.mark.parametrize(("role", "folder"), [(Role.VIEWER, "Sales"), (Role.EDITOR, "Default")])
def test_the_role_is_checked_before_the_name(role, folder):
    api = Api.of(user_with(role, folder))
    taken_names = [(name, row.name) for name in ("folders", "groups") for row in registry.get_list(name).rows()]
    for list_name, name in taken_names:
        fields = {"folder": "Sales"} if list_name == "groups" else {}
        taken = api.refusal("POST", f"/{list_name}", {"name": name, **fields})
        assert taken == api.refusal("POST", f"/{list_name}", {"name": "free", **fields})


def test_only_an_administrators_token_reads_a_password(api):
    apply("assets: [{name: erp, password: hunter2}, {name: limit, value: '7'}]")
    editor = Api.of(user_with(Role.EDITOR))
    status, message = editor.refusal("GET", "/assets/erp/value")
    assert (status, "only a job or an administrator" in message) == (403, True)
    assert editor.get("/assets/limit/value")["value"] == "7"
    assert api.get("/assets/erp/value")["password"] == "hunter2"


def test_an_operator_starts_and_ends_maintenance_in_their_own_folder():
    operator = user_with(Role.OPERATOR, "Sales")
    client, api = client_of(operator), Api.of(operator)
    form = {"name": "SAP", "tags": "sap", "folder": Folder.objects.get(name="Sales").pk, "running_jobs": "finish"}
    assert client.post(f"{list_url(MaintenancePeriod)}add/", form).status_code == 302
    client.post(f"{list_url(MaintenancePeriod)}do/end/", {"ids": MaintenancePeriod.objects.get().pk})
    assert not MaintenancePeriod.objects.get().is_in_force

    entry = {"name": "SAP", "folder": "Sales", "tags": ["sap"]}
    assert not api.post(f"/holds/{api.post('/holds', entry)['id']}/end")["in_force"]
    assert "whole server" in api.refusal("POST", "/holds", entry | {"tags": []})[1]
    assert api.refusal("POST", "/holds", {"name": "SAP", "tags": ["sap"]})[0] == 403
    assert Api.of(user_with(Role.VIEWER, "Sales")).refusal("POST", "/holds", entry)[0] == 403


@pytest.mark.parametrize("at", ["2027-01-05 12:00", "2027-01-05"])
def test_explain_does_not_name_the_maintenance_of_another_folder(api, at):
    apply("triggers: [{name: hook, folder: Sales, process: p, webhook: {}}]")
    api.post("/holds", {"name": "private-reason", "folder": "private-folder", "tags": ["sap"]})
    answer = Api.of(user_with(Role.VIEWER, "Sales")).get(f"/triggers/hook/explain?at={at}")["reason"]
    assert answer.startswith("Maintenance, set up in another folder.")


def test_a_job_does_not_name_the_maintenance_of_another_folder_that_stops_it(world, api):
    robot = world.robot()
    job_id = api.post("/jobs", {"process": "p"})["id"]
    robot.take()
    api.post("/holds", {"name": "private-reason", "folder": "private-folder", "tags": ["sap"], "running_jobs": "stop"})
    world.tick(seconds=5)
    reason = Api.of(user_with(Role.VIEWER, "Sales")).get(f"/jobs/{job_id}")["reason"]
    assert "maintenance" in reason
    assert "private-" not in reason


def test_neither_explain_nor_a_stopped_job_names_the_maintenance_of_another_folder(world, api):
    apply("""
        maintenance:
          - name: private-backup
            folder: private-folder
            robots: [r]
            duration: 1h
            running_jobs: stop
            schedule: {cron: 0 10 * * *}
    """)
    robot = world.robot()
    api.post("/jobs", {"process": "p"})
    [job_id] = robot.take()
    viewer = client_of(user_with(Role.VIEWER, "Sales"))
    pages = [viewer.get(trigger().get_absolute_url(), {"at": "2027-01-04 10:30"}).text]
    world.tick("2027-01-04 10:00")
    pages.append(viewer.get(f"/admin/robots/job/{job_id}/change/").text)
    for page in pages:
        assert "set up in another folder" in page
        assert "private-" not in page
