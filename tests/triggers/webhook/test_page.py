"""A webhook trigger's page: the example call, and the calls that have made no event."""

import os
import subprocess
import time
from datetime import timedelta

import pytest
from django.utils import timezone

from tests.orchestrator.console.markup import parse, text_of
from tests.support.world import outcomes, trigger
from triggers.webhook import calls
from triggers.webhook.models import Scheme, UnrecordedCall

BEARER = {"Authorization": "Bearer s3cret"}


def element_of_page(client, element_id):
    return parse(client.get(trigger().get_absolute_url()).text).find(f".//*[@id='{element_id}']")


@pytest.mark.parametrize("scheme", Scheme.values)
def test_the_example_call_is_accepted(world, given, admin_client, client, scheme):
    given(f"webhook: {{scheme: {scheme}}}")
    command = "".join(element_of_page(admin_client, "curl").itertext())
    assert trigger().secret not in command
    # The shell prints curl's arguments, and has the test's time.
    stand_ins = f'curl() {{ printf "%s\\n" "$@"; }}; date() {{ echo {int(time.time())}; }}; '
    environment = os.environ | {"SECRET": trigger().secret}
    output = subprocess.check_output(["sh", "-c", stand_ins + command], env=environment, text=True)
    url, *options, _, body = output.splitlines()
    headers = dict(header.split(": ") for header in options[1::2])
    assert "Idempotency-Key" in headers
    answers = [client.post(url, body, headers.get("Content-Type"), headers=headers).json() for _ in range(2)]
    assert [answer["duplicate"] for answer in answers] == [False, True]


def test_refused_and_repeated_calls_are_shown_explained_and_bounded(world, given, api, admin_client, client):
    given("webhook: {secret: s3cret}")
    for _ in range(3):
        client.post("/hooks/t", {}, "application/json", headers=BEARER | {"Idempotency-Key": "a"})
    for _ in range(calls.MAX_ROWS + 5):
        world.jump(timezone.now() + timedelta(minutes=1))
        client.post("/hooks/t", {}, "application/json", headers={"Authorization": "Bearer mistyped"})
    assert client.get("/hooks/t").status_code == 405
    assert (UnrecordedCall.objects.count(), len(outcomes())) == (calls.MAX_ROWS + 1, 1)

    panel = text_of(element_of_page(admin_client, "panel-refused-and-repeated-calls"))
    for text in ("repeated 2 times", "The secret or signature is wrong", "only POST"):
        assert text in panel
    assert "mistyped" not in panel
    assert "2 repeated calls" in api.get("/triggers/t/explain")["reason"]
    answer = api.get("/triggers/t/explain?at=2027-01-04 08:20")["reason"]
    assert "1 refused call" in answer
    assert "Nothing came" not in answer


def test_the_secret_page_does_not_claim_that_the_secret_is_not_stored(given, admin_client):
    given("webhook: {}")
    data = {"ids": trigger().pk, "confirmed": 1}
    page = admin_client.post("/admin/triggers/webhooktrigger/do/new_secret/", data, follow=True).text
    assert trigger().secret in page
    assert "not stored" not in text_of(parse(page))
