import hmac
import json
from datetime import timedelta

import pytest
from django.core.exceptions import ValidationError
from django.utils import timezone
from standardwebhooks import Webhook

from queues.models import Item
from tests.support.world import apply, events, jobs, outcomes
from triggers import tasks
from triggers.engine.conditions import ConditionsField, holds, pick

BEARER = {"Authorization": "Bearer s3cret"}


@pytest.fixture
def send(client):
    def send(body=b"{}", headers=BEARER, **more):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        response = client.post("/hooks/t", body, content_type="application/json", headers=headers | more)
        tasks.fire()
        return response.status_code

    return send


def test_a_webhook_sent_twice_makes_one_job(given, send):
    robot = given("webhook: {secret: s3cret}")
    assert [send({"id": 7}, **{"Idempotency-Key": "a"}) for _ in range(2)] == [202, 202]
    [job] = robot.take()
    assert robot.orders[job]["events"][0]["data"] == {"body": {"id": 7}}
    assert len(events()) == 1


def test_a_webhook_sent_twice_makes_one_item(world, send):
    apply("queues: [{name: q}]\ntriggers: [{name: t, to_queue: q, webhook: {secret: s3cret}}]")
    for key in "aab":
        send(b"plain \x00 text", **{"Idempotency-Key": key})
    assert outcomes() == ["queued", "queued"]
    assert [event.item.data for event in events()] == [{"body": "plain \ufffd text"}] * 2
    assert (Item.objects.count(), jobs()) == (2, [])


def test_an_event_that_does_not_fit_the_queue_fails_and_holds_up_no_other(world, send, api):
    apply(
        "queues: [{name: q, schema: {properties: {body: {required: [id]}}}}]\ntriggers: [{name: t, to_queue: q, webhook: {secret: s3cret}}]"
    )
    send({})
    assert "'id' is a required property" in api.get("/triggers/t")["last_error"]
    send({"id": 1})
    assert outcomes() == ["failed", "queued"]


def test_standard_webhooks_are_checked_as_their_own_library_signs_them(given, api, send):
    secret = api.post("/triggers", {"name": "t", "process": "p", "webhook": {"scheme": "standard"}})["webhook"][
        "secret"
    ]
    assert "secret" not in api.get("/triggers/t")["webhook"]
    body = '{"emoji":  "🧾"}'

    def headers(at):
        signature = Webhook(secret).sign("msg_1", at, body)
        return {
            "webhook-id": "msg_1",
            "webhook-timestamp": str(int(at.timestamp())),
            "webhook-signature": f"v1,old {signature}",
        }

    assert send(body.encode() + b" ", headers(timezone.now())) == 401
    assert send(body.encode(), headers(timezone.now() - timedelta(minutes=6))) == 401
    assert [send(body.encode(), headers(timezone.now())) for _ in range(2)] == [202, 202]
    assert [event.data for event in events()] == [{"body": {"emoji": "🧾"}}]


def test_a_github_signature_is_checked_on_the_bytes_as_received(given, send):
    given("webhook: {scheme: github, secret: s3cret}")
    body = '{ "a": "🧾" }'.encode()
    signed = {
        "X-Hub-Signature-256": "sha256=" + hmac.new(b"s3cret", body, "sha256").hexdigest(),
        "X-GitHub-Delivery": "1",
    }
    assert [send(body, signed), send(body, signed), send(b"{}", signed), send(body, BEARER)] == [202, 202, 401, 401]
    assert len(jobs()) == 1


def test_a_wrong_secret_and_a_large_body_store_nothing(given, send):
    given("webhook: {secret: s3cret}")
    assert [send(headers={}), send(Authorization="Bearer s3crét"), send(b"x" * (2**20 + 1))] == [401, 401, 413]
    assert not events()


def test_data_is_never_dropped_by_a_gate_and_goes_on_oldest_first(world, given, send, api):
    robot = given("enabled: false, when_busy: skip, only_between: 09:00-17:00, webhook: {secret: s3cret}")
    for number in range(3):
        send({"n": number})
    assert {event.reason for event in events()} == {"The trigger is paused."}
    api.post("/triggers/t/enable")
    assert {event.reason for event in events()} == {"It is outside its hours, 09:00-17:00 (UTC)."}
    world.tick(hours=1)
    assert outcomes() == ["started", "waiting", "waiting"]
    assert robot.work() == [event.job_id for event in events()]


def test_a_hundred_failed_events_in_a_row_fail_the_trigger_and_are_kept(given, send, api):
    robot = given("webhook: {secret: s3cret}, max_concurrent: 0, runtime: sap")
    for _ in range(101):
        send()
    assert (api.get("/triggers/t")["status"], len(jobs())) == ("failed", 100)
    given("runtime: null")
    api.post("/triggers/t/enable")
    assert outcomes() == ["started"] * 101
    assert robot.take()


def test_a_replay_is_a_new_event_that_names_the_old_one(given, send, api):
    robot = given("webhook: {secret: s3cret, where: [{field: total, op: '>', value: 100}]}")
    send({"total": 99})
    [old] = events()
    assert (old.outcome, old.reason) == ("skipped", "It runs only where total > 100.")
    again = api.post(f"/events/{old.pk}/replay")
    assert f"replay of event {old.pk}" in again["reason"]
    assert robot.claim(again["job"])["events"][0]["data"] == {"body": {"total": 99}}


RECORD = {
    "subject": "Re: +45 #12",
    "total": "100.50",
    "n": 9,
    "code": "007",
    "customer": {"country": "DK"},
    "tags": ["a"],
    "note": "",
    "ok": True,
}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("total > 99", True), ("total = 100.5", True), ("n < 10", True), ("n >= '10'", False), ("n <= 9", True),
        ("code = 007", True), ("code = '7'", False), ("customer.country != DK", False), ("customer.country > 5", False),
        ("customer.country in SE, DK", True), ("customer.country starts_with D", True), ("tags contains a", True),
        ("tags.0 = a", True), ("subject contains #12", True), ("subject starts_with Re: +45", True), ("note empty", True), ("missing not_empty", False), ("missing < 5", False), ("ok = true", True),
    ],
)  # fmt: skip
def test_a_condition_holds_when_it_says(line, expected):
    field = ConditionsField()
    [condition] = field.parse(line)
    assert field.parse(field.as_text([condition])) == [condition]
    assert holds(condition, pick(RECORD, condition["field"])) is expected


def test_only_a_source_with_data_can_fill_a_queue(world):
    with pytest.raises(ValidationError, match="to_queue: A schedule trigger has no data"):
        apply("queues: [{name: q}]\ntriggers: [{name: t, to_queue: q, schedule: {interval: 1m}}]")


def test_apply_says_how_to_get_a_secret_that_it_made(world):
    _, change = apply("queues: [{name: q}]\ntriggers: [{name: t, to_queue: q, webhook: {}}]")
    assert "New secret" in str(change)
    assert change.subject.secret not in str(change)


def test_a_new_secret_ends_the_old_one(given, send, api):
    given("webhook: {secret: s3cret}")
    secret = api.post("/triggers/t/secret")["secret"]
    assert [send(), send(Authorization=f"Bearer {secret}")] == [401, 202]


def test_a_trigger_that_is_made_anew_adds_nothing_twice_where_references_are_unique(world, send, api):
    for _ in range(2):
        apply("queues: [{name: q, unique_references: true}]")
        apply("triggers: [{name: t, to_queue: q, webhook: {secret: s3cret}}]")
        send(**{"Idempotency-Key": "order-7"})
        api.ok("DELETE", "/triggers/t")
    assert (outcomes(), Item.objects.get().reference.partition(" ")[0]) == (["queued", "skipped"], "order-7")


@pytest.mark.parametrize(("match", "outcome"), [("all", "skipped"), ("any", "started")])
def test_match_says_how_many_conditions_must_hold(given, send, match, outcome):
    given(f"webhook: {{secret: s3cret, match: {match}, where: [{{field: a, value: 1}}, {{field: b, value: 1}}]}}")
    send({"a": 1, "b": 2})
    assert outcomes() == [outcome]
