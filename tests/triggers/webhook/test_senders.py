"""GitHub, Stripe, Slack and Svix as senders, and the settings `key` and `reference`."""

import hmac
import json
import time
from urllib.parse import urlencode

import pytest
from django.utils import timezone
from standardwebhooks import Webhook

from queues.models import Item
from tests.support.world import apply, events, jobs, outcomes
from triggers import tasks

FORM = "application/x-www-form-urlencoded"
SECRET = "whsec_c2VjcmV0"


def sign(text):
    return hmac.new(SECRET.encode(), text.encode(), "sha256").hexdigest()


def stripe_headers(body, age=0):
    timestamp = int(time.time()) - age
    return {"Stripe-Signature": f"t={timestamp},v1=old,v1={sign(f'{timestamp}.{body}')},v0=test"}


def slack_headers(body, age=0):
    timestamp = int(time.time()) - age
    return {"X-Slack-Request-Timestamp": str(timestamp), "X-Slack-Signature": "v0=" + sign(f"v0:{timestamp}:{body}")}


@pytest.fixture
def post(client):
    def post(body, headers=None, content_type="application/json"):
        if not isinstance(body, str):
            body = json.dumps(body)
        response = client.post("/hooks/t", body, content_type, headers=headers or {"Authorization": "Bearer s3cret"})
        tasks.fire()
        return response

    return post


def test_githubs_form_meets_a_condition_and_its_ping_starts_nothing(given, post):
    given(f"webhook: {{scheme: github, secret: {SECRET}, where: ref = refs/heads/main}}")
    body = urlencode({"payload": '{"ref": "refs/heads/main"}'})
    for event in ("ping", "push"):
        post(body, {"X-Hub-Signature-256": f"sha256={sign(body)}", "X-GitHub-Event": event}, FORM)
    assert outcomes() == ["skipped", "started"]
    assert "ping" in events()[0].reason
    assert events()[1].data == {"body": {"ref": "refs/heads/main"}, "event": "push"}


@pytest.mark.parametrize(
    ("scheme", "headers", "id_field"), [("stripe", stripe_headers, "id"), ("slack", slack_headers, "event_id")]
)
def test_a_signature_is_checked_and_a_retry_is_a_repeat(given, post, scheme, headers, id_field):
    given(f"webhook: {{scheme: {scheme}, secret: {SECRET}}}")
    body = json.dumps({id_field: "ev1"})
    assert post(body + " ", headers(body)).status_code == 401
    assert post(body, headers(body, age=400)).status_code == 401
    assert post(body).status_code == 401
    assert [post(body, headers(body, age)).json()["duplicate"] for age in (60, 0)] == [False, True]
    assert len(jobs()) == 1


def test_a_refusal_names_the_scheme_that_the_request_is_signed_for(given, post):
    given(f"webhook: {{scheme: standard, secret: {SECRET}}}")
    assert "signed for the scheme stripe" in post("{}", stripe_headers("{}")).json()["detail"]


def test_slacks_challenge_is_answered_only_if_it_is_signed(given, post):
    given(f"webhook: {{scheme: slack, secret: {SECRET}}}")
    body = '{"type": "url_verification", "challenge": "abc"}'
    assert post(body).status_code == 401
    response = post(body, slack_headers(body))
    assert (response.status_code, response.json()) == (200, {"challenge": "abc"})
    assert not events()


@pytest.mark.parametrize(
    ("fields", "expected"), [({"command": "/pay"}, {"command": "/pay"}), ({"payload": '{"a": 1}'}, {"a": 1})]
)
def test_a_command_or_a_button_of_slack_gets_an_empty_answer(given, post, fields, expected):
    given(f"webhook: {{scheme: slack, secret: {SECRET}}}")
    response = post(urlencode(fields), slack_headers(urlencode(fields)), FORM)
    assert (response.status_code, response.content) == (200, b"")
    assert events()[0].data == {"body": expected}


def test_the_headers_of_svix_are_those_of_standard_webhooks(given, post):
    given(f"webhook: {{scheme: standard, secret: {SECRET}}}")
    now = timezone.now()
    signature = Webhook(SECRET).sign("msg_1", now, "{}")
    headers = {"svix-id": "msg_1", "svix-timestamp": str(int(now.timestamp())), "svix-signature": signature}
    assert post("[]", headers).status_code == 401
    assert [post("{}", headers).json()["duplicate"] for _ in range(2)] == [False, True]


def test_key_tells_a_repeat_and_a_body_without_it_is_never_one(given, post):
    given("webhook: {secret: s3cret, key: event.id}")
    ids = [0, 0, "a", None, None, "", "", {}, {}]
    duplicates = [post({"event": {"id": value}}).json()["duplicate"] for value in ids]
    assert duplicates == [False, True] + [False] * 7
    assert "no text or number in event.id" in events()[-1].note


def test_a_skipped_request_does_not_use_up_its_key(given, post):
    given("webhook: {secret: s3cret, key: order, where: status = paid}")
    for status in ("open", "open", "paid", "paid"):
        post({"order": 7, "status": status})
    assert outcomes() == ["skipped", "started"]


def feed_queue(unique):
    apply(f"queues: [{{name: q, unique_references: {unique}}}]")
    apply("triggers: [{name: t, to_queue: q, webhook: {secret: s3cret, reference: order.id}}]")


def test_reference_is_used_as_it_is_in_a_queue_with_unique_references(world, post):
    feed_queue(unique=True)
    for value in (7, "7", None, "x" * 501, "A  " + "x" * 400):
        post({"order": {"id": value}})
    assert outcomes() == ["queued", "skipped", "failed", "failed", "queued"]
    assert "order.id" in events()[2].reason
    assert [item.reference for item in Item.objects.order_by("pk")] == ["7", "A  " + "x" * 400]


def test_another_queue_takes_an_event_without_its_reference(world, post):
    feed_queue(unique=False)
    for body in ({"order": {"id": "A-1"}}, {}):
        post(body)
    assert [event.item.reference for event in events()] == ["A-1", events()[1].key]
