"""The HTTP connector reads all the pages, or says why it cannot."""

import pytest

from tests.support.web import web_server
from triggers.connector.connectors.links import next_link

ONE = {"data": [{"id": 1}]}
TWO = {"data": [{"id": 2}]}


@pytest.fixture
def read(connect, api):
    """Serves these responses in turn, and returns what Test says."""

    def read(*responses, **settings):
        with web_server(lambda _: responses[min(len(server.requests), len(responses)) - 1]) as server:
            connect([], connector="http", url=server.url, objects=[{"name": "o", "records": "data", **settings}])
            read.requests = server.requests
            return api.request("POST", "/connections/c/test").json()["detail"]

    return read


@pytest.mark.parametrize(
    ("header", "address"),
    [
        ('</a;b,c>; rel="next"', "/a;b,c"),
        ('</p>; rel=prev, </a>; rel="next last"', "/a"),
        ('</a>; REL="Next"', "/a"),
        ('</a>; title="a=b, <c>; rel=prev"; rel=next', "/a"),
        ("</f>; rel=preload; crossorigin, </a> ; rel = next;", "/a"),
        ('</a>; title="x; rel=next"; rel=prev', ""),
        ('</a>; rel="next"; results="false"', ""),
    ],
)
def test_the_link_header_is_parsed(header, address):
    assert next_link(header) == address


@pytest.mark.parametrize(
    ("more", "path"),
    [
        ({"next": "/2"}, "next"),
        ({"@odata.nextLink": "/2"}, "@odata.nextLink"),
        ({"_links": {"next": {"href": "/2"}}}, "_links.next.href"),
        ({"links": [{"rel": "self", "href": "/1"}, {"rel": "next", "href": "/2"}]}, "links.next.href"),
    ],
)
def test_an_unused_link_is_an_error_whose_advice_works(read, more, path):
    assert f"Set `paging: next_url` and `next: '{path}'`" in read(ONE | more, TWO)
    assert read(ONE | more, TWO, paging="next_url", next=path) == "It works. Records found: 2 of o."
    assert read(ONE | more, TWO, paging="none") == "It works. Records found: 1 of o."


@pytest.mark.parametrize(
    ("response", "settings", "sign"),
    [
        (ONE | {"has_more": True}, {}, "`has_more`"),
        (ONE | {"has_more": True}, {"paging": "cursor", "next": "mistyped"}, "`has_more`"),
        (ONE | {"meta": {"next_cursor": "x"}}, {}, "`meta.next_cursor`"),
        (ONE | {"total": 9, "limit": 1}, {}, "`total` is 9"),
        (ONE | {"totalPages": 2}, {}, "`totalPages` is 2"),
        (ONE | {"offset": "itr7/rec1"}, {}, "`offset`"),
        (ONE | {"NextMarker": "x"}, {}, "`NextMarker`"),
        (ONE | {"next_page_number": 2}, {}, "`next_page_number`"),
        (ONE | {"page": 1, "total": 9}, {}, "`total` is 9"),
        (ONE | {"page": 1, "pages": 2}, {}, "`pages` is 2"),
        ((200, ONE, {"X-Next-Page": "2"}), {}, "X-Next-Page"),
        ((200, ONE, {"X-Ms-Continuation": "x"}), {}, "X-Ms-Continuation"),
        ({"data": [], "nextPageToken": "x"}, {}, "`nextPageToken`"),
        ((206, ONE, {"Content-Range": "items 0-0/9"}), {}, "Content-Range"),
        ((200, ONE, {"Link": "</2>; rel=next"}), {"paging": "next_url"}, "Link header"),
    ],
)
def test_any_other_sign_of_more_records_is_an_error(read, response, settings, sign):
    assert sign in read(response, **settings)


@pytest.mark.parametrize(
    "response",
    [
        ONE | {"next": None, "total_count": 1},
        ONE | {"next_cursor": "x", "has_more": False},
        ONE | {"total": 1500},
        ONE | {"offset": "0", "page": 1, "pages": 1, "total": 1},
        ONE | {"document": {"pages": 12}},
        (200, ONE, {"X-Next-Page": ""}),
        {"data": [{"id": 1, "next": "/2"}, {"id": 1, "next": "/2"}]},
    ],
)
def test_a_whole_list_is_not_refused(read, response):
    assert read(response) == "It works. Records found: 1 of o."


def test_the_cursor_can_be_the_id_of_the_last_record(read):
    pages = [{"data": [{"id": "a"}, {"id": "b"}], "has_more": True}, TWO, {"data": []}]
    assert "3 of o" in read(*pages, paging="cursor", next="data.-1.id", parameter="starting_after")
    assert read.requests[1].query == {"starting_after": "b"}


def test_partial_content_and_an_empty_page_lead_on(read):
    pages = [(206, ONE, {"Link": "</2>; rel=next"}), (200, {"data": []}, {"Link": "</3>; rel=next"}), TWO]
    assert read(*pages) == "It works. Records found: 2 of o."


def test_empty_pages_without_an_end_are_an_error(read, monkeypatch):
    monkeypatch.setattr("triggers.connector.connectors.http.MAX_EMPTY_PAGES", 2)
    pages = [(200, {"data": []}, {"Link": f"</{number}>; rel=next"}) for number in range(9)]
    assert "more than 2 empty pages in a row" in read(*pages)


def test_a_list_that_is_left_out_can_count_as_empty(read):
    assert "set `missing_is_empty: true`" in read({"resultSizeEstimate": 0})
    assert read({"resultSizeEstimate": 0}, missing_is_empty=True) == "It works. Records found: 0 of o."
    assert "no list of records" in read({"error": "busy"}, missing_is_empty=True)


def test_two_different_records_with_one_id_are_an_error(read):
    assert "Two different records of o have the id 7" in read({"data": [{"id": 7, "a": 1}, {"id": 7, "a": 2}]})
