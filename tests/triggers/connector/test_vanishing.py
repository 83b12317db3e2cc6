"""Records that vanish and come back, as when a table is reloaded."""

import pytest

from tests.support.web import web_server
from triggers.connector.models import KnownRecord


@pytest.fixture
def serve(connect, poll, paged_api):
    """Polls an API that has these ids. At the first poll it had 1 to 10."""

    def serve(ids, minutes=1):
        paged_api.ids = list(ids)
        return sorted(poll(minutes))

    connect(**paged_api.connection_fields())
    serve(range(1, 11))
    return serve


def test_an_empty_answer_runs_nothing(serve):
    assert serve([]) == sorted(f"(deleted {number})" for number in range(1, 11))
    assert serve([1, 2]) == ["(created 1)", "(created 2)"]
    assert serve([1, 2, 3, 11]) == ["(created 3)", "created 11"]


def test_three_records_that_come_back_are_set_aside_but_two_run(serve):
    assert serve(range(3, 11)) == ["deleted 1", "deleted 2"]
    assert serve(range(1, 11)) == ["created 1", "created 2"]
    assert serve(range(4, 11)) == ["deleted 1", "deleted 2", "deleted 3"]
    assert serve(range(1, 11)) == ["(created 1)", "(created 2)", "(created 3)"]


def test_deletions_run_if_a_record_is_left_or_fewer_than_ten_vanish(serve):
    assert serve(range(11, 20)) == sorted(
        [f"deleted {n}" for n in range(1, 11)] + [f"created {n}" for n in range(11, 20)]
    )
    assert serve([]) == [f"deleted {number}" for number in range(11, 20)]


def test_vanished_records_are_forgotten_after_30_days(serve):
    serve([1])
    serve([1], minutes=31 * 24 * 60)
    assert KnownRecord.objects.count() == 1


def test_a_record_that_has_changed_during_a_reload_runs(connect, poll, shop):
    connect(["created", "updated"], **shop.fields())
    poll()
    shop.execute("DELETE FROM orders")
    assert poll() == []
    shop.add(1, 2)
    shop.execute("UPDATE orders SET total = 11 WHERE id = 2")
    assert poll() == ["(created 1)", "created 2", "updated 2"]


@pytest.mark.parametrize(("edit", "expected"), [("", "updated 1"), ("/v2", "(updated 1)")])
@pytest.mark.parametrize("change", [{"total": 2}, {"paid_at": "2027-03-15"}], ids=["other value", "new field"])
def test_an_update_during_a_reload_is_not_lost(connect, poll, edit, expected, change):
    orders = [{"id": number, "total": 1} for number in (1, 2, 3)]
    answers = [orders, [], [orders[0] | change, *orders[1:]]]
    with web_server(lambda _: answers[len(server.requests) - 1]) as server:
        connect(["updated"], connector="http", url=server.url, objects=[{"name": "o"}])
        assert poll() + poll() == []
        connect([], url=server.url + edit)
        # A new field may come from an edit, so it never runs at once.
        assert poll() == ["(updated 1)" if "paid_at" in change else expected]
