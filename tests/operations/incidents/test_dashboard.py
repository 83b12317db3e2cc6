"""What the dashboard, the doctor, the metrics and retention make of incidents."""

from datetime import timedelta

from django.contrib.messages import get_messages

from operations import retention
from operations.doctor import run_checks
from orchestrator.access.models import Role
from orchestrator.incidents import tracking
from orchestrator.incidents.models import Kind
from queues.models import Item
from robots import logs
from tests.support.world import Api, apply, events, incidents, jobs, open_kinds, trigger, user_with
from triggers.engine import intake

HOOK = "webhook: {}"
DO = "/admin/orchestrator/incident/do"


def rows(client):
    return client.get("/admin/").context["incident_rows"]


def press(client, action, row, **values):
    response = client.post(f"{DO}/{action}/", {"ids": ",".join(map(str, row.group.ids)), **values})
    return response, [str(message) for message in get_messages(response.wsgi_request)]


def test_failures_of_one_cause_are_one_row_whose_buttons_act_on_all(given, call, admin_client):
    robot = given(f"max_concurrent: 0, {HOOK}")
    for body, error in [("1", b"Timeout after 31 s"), ("2", b"Timeout after 45 s"), ("3", b"No such account")]:
        call(body)
        robot.work(exit_code=1, output=error)
    other, timeouts = rows(admin_client)
    assert (timeouts.group.amount, other.group.amount) == ("2 times", "")
    assert admin_client.get(timeouts.url).context["cl"].result_count == 2

    assert press(admin_client, "retry", timeouts)[1] == ["2 incidents retried."]
    assert "is pending" in rows(admin_client)[1].under_way
    assert all("not retried: The work is under way" in text for text in press(admin_client, "retry", timeouts)[1])
    assert len(robot.work()) == 2
    assert "Nothing needs a person" not in admin_client.get("/admin/").text
    press(admin_client, "dismiss", other, confirmed="1", note="The account is closed.")
    assert "Nothing needs a person" in admin_client.get("/admin/").text


def test_the_console_asks_about_abandoned_items(robot, run, api, admin_client):
    apply("queues: [{name: q}]")
    api.post("/queues/q/items", {})
    job_id = run()
    robot.take()
    robot.as_job(job_id).post("/queues/q/take", {})
    robot.finish(job_id)
    [row] = rows(admin_client)
    assert "Also retry 1 abandoned item" in press(admin_client, "retry", row)[0].text
    press(admin_client, "retry", row, confirmed="1")
    assert Item.objects.get().status == "abandoned"
    press(admin_client, "retry", row, confirmed="1", include_abandoned="on")
    assert (Item.objects.get().status, open_kinds()) == ("new", [])


def test_everybody_sees_an_incident_about_the_whole_server_and_only_an_administrator_dismisses_it(world, client):
    apply("folders: [{name: A}]\nchannels: [{name: a, folder: A, url: 'json://alerts.invalid/'}]")
    subject = tracking.Subject("server", None)
    incident = tracking.report(tracking.Problem("test", Kind.DISK_LOW, subject, "The disk is nearly full"))
    world.tick()
    world.tick()
    assert world.recorded_alerts == ["The disk is nearly full"]
    operator = user_with(Role.OPERATOR, "A")
    client.force_login(operator)
    assert [row.may_act for row in rows(client)] == [False]
    assert client.get(incident.get_absolute_url()).status_code == 200
    assert Api.of(operator).refusal("POST", f"/incidents/{incident.pk}/dismiss")[0] == 403


def test_the_doctor_and_the_metrics_follow_the_table(world, robot, run, api):
    def problems():
        return [text for text, advice in run_checks() if advice and "job of" in text]

    apply("queues: [{name: q}]")
    run()
    robot.work(exit_code=1)
    sample = 'orchestrator_incidents_open{folder="Default",kind="job_failed"}'
    metrics = Api(api.token, "").get("/metrics")
    assert f"{sample} 1.0" in metrics
    assert 'orchestrator_items{folder="Default",queue="q",status="failed"} 0.0' in metrics
    assert len(problems()) == 1
    api.post(f"/incidents/{incidents()[0].pk}/dismiss")
    assert f"{sample} 0.0" in Api(api.token, "").get("/metrics")
    assert problems() == []


def test_retention_spares_what_an_open_incident_points_to(world, given, call, api):
    apply("queues: [{name: q}]")
    api.post("/queues/q/items", {})
    robot = given(HOOK)
    call("one")
    [job_id] = robot.take()
    robot.as_job(job_id).post("/queues/q/take", {})
    robot.finish(job_id, b"The log.", was_lost=True)
    intake.fail(trigger(), "broken", "It cannot be read.")

    def prune_after(days):
        world.tick(days=days)
        retention.prune(timedelta(minutes=1))

    prune_after(500)
    assert (logs.read(jobs()[0])[0], len(events()), Item.objects.count()) == (b"The log.", 2, 1)
    for incident in incidents():
        api.post(f"/incidents/{incident.pk}/dismiss")
    prune_after(1)
    assert (jobs(), events(), Item.objects.count(), len(incidents())) == ([], [], 0, 3)
    prune_after(401)
    assert incidents() == []


def test_work_that_was_set_aside_runs_once_on_retry(world, given, api):
    robot = given(HOOK)
    first, *_ = (intake.set_aside(trigger(), key, {"body": key}, "The settings were changed.") for key in "abc")
    api.post(f"/events/{first.pk}/replay")
    assert [(incident.kind, incident.count) for incident in incidents()] == [("unseen_work", 2)]
    for _ in range(2):
        api.post(f"/incidents/{incidents()[0].pk}/retry")
    world.tick()
    assert (len(robot.work()), open_kinds()) == (3, [])
