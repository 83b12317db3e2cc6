"""The HTTP connector: paging, failed pages and credentials."""

import pytest

from orchestrator.models import Incident
from tests.support.web import web_server


@pytest.mark.parametrize(
    "paging", [{}, {"paging": "next_url"}, {"paging": "cursor", "next": "cursor"}, {"paging": "offset"}]
)
def test_every_page_is_read(connect, poll, paged_api, paging):
    connect(**paged_api.connection_fields(**paging))
    poll()
    paged_api.ids = [1, 2, 3, 4, 6, 7, 8]
    assert poll() == ["created 6", "created 7", "created 8", "deleted 5"]


@pytest.mark.parametrize(
    "fault",
    [
        (500, {}, {}),
        (200, b'{"data": [{"id": 3}', {}),
        (200, b'{"data": []}', {"Content-Length": 99}),
        (200, {"error": "x"}, {}),
        (429, {}, {}),
    ],
)
def test_a_failed_poll_deletes_nothing_and_loses_nothing(connect, poll, paged_api, fault):
    connect(**paged_api.connection_fields())
    poll()
    paged_api.ids = [0, 1, 2, 3, 4, 5]
    paged_api.fault = fault
    assert poll() == []
    assert poll() == []
    paged_api.fault = None
    assert poll() == ["created 0"]
    assert Incident.objects.count() == 1


def test_the_next_poll_waits_for_retry_after(connect, poll, paged_api):
    paged_api.fault = (429, {}, {"Retry-After": "600"})
    connect(**paged_api.connection_fields())
    poll()
    poll(minutes=9)
    assert len(paged_api.requests) == 2
    poll()
    assert len(paged_api.requests) == 4


def test_a_record_that_moves_to_an_earlier_page_during_a_poll_is_not_reported_as_deleted(connect, poll, paged_api):
    connect(**paged_api.connection_fields())
    poll()
    usual_answer = paged_api.answer

    def delete_after_the_first_page(request):
        response = usual_answer(request)
        paged_api.ids = [2, 3, 4, 5]
        return response

    paged_api.answer = delete_after_the_first_page
    assert poll() + poll() == ["deleted 1"]


def test_changed_since_asks_only_for_changes_and_deletes_nothing(connect, poll, paged_api):
    connect(["created"], **paged_api.connection_fields(changed_since="since"))
    poll()
    paged_api.ids = [9]
    assert poll() == ["created 9"]
    assert paged_api.requests[-1].query == {"since": "2027-01-04T07:56:00Z"}
    # If the last poll had deleted this record, it would now count as created.
    paged_api.ids = [1]
    assert poll() == []


@pytest.mark.parametrize(
    ("auth", "header", "expected"),
    [
        ({"auth": "basic", "login": "a", "password": "b"}, "Authorization", "Basic YTpi"),
        ({"auth": "bearer", "password": "b"}, "Authorization", "Bearer b"),
        ({"auth": "header", "header": "X-Key", "password": "b"}, "X-Key", "b"),
    ],
)
def test_credentials_are_not_sent_to_another_host_after_a_redirect_or_link(
    connect, poll, paged_api, auth, header, expected
):
    redirect = (302, {}, {"Location": f"{paged_api.url}/items"})
    with web_server(lambda _: redirect) as own_host:
        fields = paged_api.connection_fields() | auth | {"url": own_host.url}
        connect(**fields)
        poll()
    assert [request.headers[header] for request in own_host.requests] == [expected]
    assert [request.headers[header] for request in paged_api.requests] == [None, None, None]


def test_an_oauth_token_is_requested_once_and_sent_as_a_bearer_token(connect, poll, paged_api):
    with web_server(lambda _: {"access_token": "t0ken", "expires_in": 3600}) as provider:
        oauth = {"token_url": provider.url, "client_id": "c", "client_secret": "s"}
        connect(**paged_api.connection_fields(), oauth=oauth)
        poll()
        poll()
    assert {request.headers["Authorization"] for request in paged_api.requests} == {"Bearer t0ken"}
    [token_request] = provider.requests
    assert token_request.body == b"grant_type=client_credentials&client_id=c&client_secret=s"
