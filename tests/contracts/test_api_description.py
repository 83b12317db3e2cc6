"""No request gets a 500, or an answer that the OpenAPI description does not have.

API_EXAMPLES says how many to make up for each route; at 600 every awkward value is tried in every field. API_SEED
chooses others.
"""

import os
import random
import socket
import traceback

import pytest
import schemathesis
from django.core.signals import got_request_exception
from django.core.wsgi import get_wsgi_application
from django.db import connection, transaction
from hypothesis import Phase, given, seed, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.specs.openapi.checks import response_schema_conformance

from tests.support.examples import Examples

EXAMPLES, SEED = int(os.environ.get("API_EXAMPLES", 4)), int(os.environ.get("API_SEED", 1))
AWKWARD = [
    *(None, True, 0, -1, 1.5, 2**31, 2**63, 10**30, 1e308, [], {}, [None], [[]], [{}], [1], [""], {"a": None}),
    *("", " ", "/", "%", "*", "²", "-1", "nan", "x" * 3000, "9" * 5000, ["x" * 3000], "a\nb", "://[", "http://[", "😀"),
    *("0001-01-01", "0001-01-01 00:00", "9999-12-31", "9999-12-31 23:59", "9999-12-31T23:59:59-23:59"),
    *("0001-01-01T00:00:00+23:59", "2027-03-28 02:30", "2027-02-30", "24:00", "0s", "99999999999d", "3660d"),
    *("0 0 30 2 *", "Default", "process", "queue", "robot", "group", "calendar", ["robot"], ["channel"]),
]


class Probe:
    """Each request is rolled back, so that every one meets the same objects, and none what another made up."""

    def __init__(self, world, api):
        self.examples, self.faults = Examples(world, api), {}
        schema = schemathesis.openapi.from_wsgi("/api/v1/openapi.json", get_wsgi_application())
        self.operations = [result.ok() for result in schema.get_all_operations()]

    def examples_of(self, operation):
        return self.examples.of(operation.method.upper(), operation.path.removeprefix("/api/v1"))

    def send(self, operation, example, **changes):
        parts = {"path_parameters": example.path, "query": example.query, "body": example.body} | changes
        if parts["body"] is None:
            del parts["body"]
        else:
            parts["media_type"] = "application/octet-stream" if isinstance(parts["body"], bytes) else "application/json"
        self.case = case = operation.Case(**parts)
        with transaction.atomic():
            response = case.call(headers=example.headers)
            transaction.set_rollback(True)
        if response.status_code == 500:
            return response
        assert response.status_code < 500, (operation.label, parts, response.text)
        case.validate_response(response, checks=[response_schema_conformance])
        return response

    def note_fault(self, **_):
        """Once for each place in the code, so that one run shows them all."""
        trace, case = traceback.format_exc(-6), self.case
        request = f"{case.operation.label} {case.path_parameters} {case.query} {case.body!r:.2000}"
        self.faults.setdefault(trace.rsplit("\n", 2)[0], f"{request}\n{trace}")


@pytest.fixture
def probe(world, api, monkeypatch):
    def refuse(*_, **__):
        raise ConnectionRefusedError("No host is contacted in this test.")

    for owner, name in ((socket, "getaddrinfo"), (socket.socket, "connect")):
        monkeypatch.setattr(owner, name, refuse)
    monkeypatch.setattr(connection, "close_if_unusable_or_obsolete", lambda: None)
    world.expects_errors, probe = True, Probe(world, api)
    got_request_exception.connect(probe.note_fault)
    yield probe
    got_request_exception.disconnect(probe.note_fault)


def test_every_route_has_an_example_that_reaches_its_handler(probe):
    refused = {
        operation.label: response.text
        for operation in probe.operations
        for example in probe.examples_of(operation)
        if (response := probe.send(operation, example)).status_code >= 300
        and not (operation.method == "delete" and response.status_code == 409)
        and "No host is contacted" not in response.text
    }
    assert refused == {}


def test_what_schemathesis_makes_up_is_answered_as_described(probe):
    @seed(SEED)
    @settings(max_examples=EXAMPLES, phases=[Phase.generate], derandomize=False)
    @given(data=st.data())
    def attempt(operation, examples, data):
        example, mode = data.draw(st.sampled_from(examples)), data.draw(st.sampled_from(GenerationMode))
        case = data.draw(operation.as_strategy(generation_mode=mode) | operation.as_strategy())
        body = case.body if operation.body and isinstance(case.body, dict | list | str | int | float) else example.body
        probe.send(operation, example, query=case.query, body=body)
        if example.path:
            probe.send(operation, example, path_parameters=case.path_parameters)

    for operation in probe.operations:
        if operation.body or operation.query or operation.path_parameters:
            attempt(operation, probe.examples_of(operation))
    assert not probe.faults, "\n".join(probe.faults.values())


def changed(body, value):
    """Each copy of the body that has this value in one place."""
    for key, inner in body.items() if isinstance(body, dict) else ():
        yield from (body | {key: each} for each in (value, *changed(inner, value)))


def test_an_awkward_value_in_a_good_request_is_taken_or_refused(probe):
    """Made-up bodies seldom get past their first field."""
    chance = random.Random(SEED)
    for operation in probe.operations:
        names, requests = [parameter.name for parameter in operation.query], []
        for example in probe.examples_of(operation):
            for value in AWKWARD:
                requests += [(example, {"body": body}) for body in changed(example.body, value)]
                requests += [(example, {"query": example.query | {name: str(value)}}) for name in names]
        for example, change in chance.sample(
            requests, min(len(requests), max(EXAMPLES, len(requests) * EXAMPLES // 600))
        ):
            probe.send(operation, example, **change)
    assert not probe.faults, "\n".join(probe.faults.values())


@pytest.mark.parametrize("nothing", [" ", "# Later.", "null"])
def test_free_form_text_that_holds_nothing_is_like_a_field_left_empty(api, nothing):
    connection = {"name": "c", "connector": "http", "url": "http://127.0.0.1:1/"}
    answers = [api.refusal("POST", "/connections", connection | {"objects": objects}) for objects in (nothing, "")]
    assert answers[0] == answers[1]
