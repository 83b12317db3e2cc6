"""The form and the page of a trigger."""

import pytest

from orchestrator.access.models import Role
from queues.models import Item, Queue
from robots.models import Process, Robot
from tests.orchestrator.console.markup import parse, text_of
from tests.support.world import apply, jobs, trigger, user_with
from tests.triggers.console.forms import edit_url, submit, values_in
from triggers.console.kind import add_page_url
from triggers.engine import sources

ADD_URL = "/admin/triggers/scheduletrigger/add/"
NEW_SCHEDULE = {"name": "t", "pattern": "cron", "cron": "0 9 * * *"}


def test_changing_only_the_time_zone_keeps_the_start_and_the_end(given, admin_client):
    given("ends_at: 2027-02-01 12:00, schedule: {interval: 1m}")
    before = trigger()
    values = values_in(admin_client.get(edit_url(before)).text) | {"timezone": "America/New_York"}
    preview = admin_client.post(f"/admin/triggers/scheduletrigger/preview/?id={before.pk}", values)
    assert "2027-01-04 03:01:00 EST" in preview.text
    assert submit(admin_client, edit_url(before), {"timezone": "America/New_York"}) is None
    assert (trigger().starts_at, trigger().ends_at) == (before.starts_at, before.ends_at)
    assert trigger().timer.next_due == before.timer.next_due


def test_the_tab_of_the_source_comes_first(given, admin_client):
    for source in sources.by_kind().values():
        fieldsets = admin_client.get(add_page_url(source.model)).context["adminform"].fieldsets
        title, options = fieldsets[0]
        assert title == source.label
        assert "folder" not in options["fields"]


def test_the_process_is_added_with_the_trigger_or_not_at_all(given, admin_client):
    values = NEW_SCHEDULE | {"new_process_script": "/srv/pay.py"}
    assert "ends_at" in submit(admin_client, ADD_URL, values | {"ends_at": "2020-01-01", "starts_at": "2021-01-01"})
    assert "new_process_name" in submit(admin_client, ADD_URL, values | {"new_process_name": "p"})
    assert "process" in submit(admin_client, ADD_URL, values | {"process": Process.objects.get().pk})
    assert Process.objects.count() == 1
    assert submit(admin_client, ADD_URL, values) is None
    assert (trigger().process.name, trigger().process.script) == ("t", "/srv/pay.py")
    assert submit(admin_client, edit_url(trigger()), {"process": "", **values, "new_process_name": "u"}) is None
    assert trigger().process.name == "u"


def test_the_default_item_is_copied_from_an_item(given, api, admin_client):
    apply("queues: [{name: q}]")
    given("schedule: {interval: 1h}")
    for reference in ("007", "newest"):
        api.post("/queues/q/items", {"reference": reference, "data": {"phone": "+45", "n": 1}})
    values = {"copied_item_queue": Queue.objects.get().pk, "copied_item_reference": "7"}
    assert "copied_item_reference" in submit(admin_client, edit_url(trigger()), values)
    assert submit(admin_client, edit_url(trigger()), values | {"copied_item_reference": "007"}) is None
    assert trigger().default_item == {"reference": "007", "data": {"phone": "+45", "n": 1}}


@pytest.mark.parametrize(("exit_code", "status"), [(0, "done"), (1, "failed")])
def test_a_test_says_that_it_takes_an_item_and_takes_it(given, api, admin_client, exit_code, status):
    apply("queues: [{name: q, max_retries: 0}]")
    robot = given("enabled: false, queue: {queue: q, item_status: in_progress}")
    url = "/admin/triggers/queuetrigger/do/test/"
    assert "has none available" in admin_client.post(url, {"ids": trigger().pk}).text
    api.post("/queues/q/items", {"reference": "INV-1"})
    assert "takes the next real item" in admin_client.post(url, {"ids": trigger().pk}).text
    assert jobs() == []
    admin_client.post(url, {"ids": trigger().pk, "confirmed": 1})
    [job_id] = robot.take()
    assert robot.job_specs[job_id]["events"][0]["data"]["item"]["status"] == "in_progress"
    robot.finish(job_id, exit_code=exit_code)
    assert Item.objects.get().status == status


def test_the_history_shows_when_each_job_ended(world, given, admin_client):
    robot = given("schedule: {cron: 0 9 * * *}")
    world.tick("2027-01-04 09:00")
    [job_id] = robot.take()
    world.tick(seconds=17)
    robot.finish(job_id)
    page = parse(admin_client.get(trigger().get_absolute_url()).text)
    assert "09:00:17" in text_of(page.find(".//*[@id='panel-history']"))


def test_an_editor_is_warned_that_the_local_robot_will_not_run_a_new_process(given, client, admin_client):
    given("schedule: {interval: 1h}")
    Robot.objects.update(is_local=True)
    client.force_login(user_with(Role.EDITOR))
    assert "will not run the process" in client.get(ADD_URL).text
    assert "will not run the process" not in admin_client.get(ADD_URL).text
