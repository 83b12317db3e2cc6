from datetime import timedelta

import pytest
from django.db.models import F
from django.utils import timezone

from orchestrator import prepared
from orchestrator.access.models import UserToken
from orchestrator.access.tokens import caller_for
from queues.models import Attempt, Item, Queue


@pytest.fixture
def items(api):
    api.post("/queues", {"name": "q"})
    api.post("/queues/q/items", [{"reference": each, "data": {"é": [each]}} for each in ("a", "100%s", "it's")])
    return list(Item.objects.order_by("pk"))


def test_the_sql_is_built_once_for_each_shape_of_arguments(items):
    built = []

    @prepared.rows
    def find(references, after):
        built.append(references)
        found = Item.objects.filter(reference__in=references).order_by("pk")
        return found if after is None else found.filter(pk__gt=after)

    assert [find((item.reference,), None) for item in items] == [[item] for item in items]
    assert len(built) == 1
    assert find(("it's", "a"), None) == [items[0], items[2]]
    assert find(("it's", "a"), items[0].pk) == [items[2]]
    assert len(built) == 3


def test_rows_are_read_and_written_as_the_orm_does_it(items):
    by_id = prepared.rows(lambda pk: Item.objects.filter(pk=pk))
    item = items[0]
    item.output, item.finished_at, item.error, item.data = {"paid": [1.5, None]}, timezone.now(), "5% '", None
    prepared.update(item, ["output", "finished_at", "error", "data"])
    prepared.insert(Attempt(item=item, ending="done", started_at=item.finished_at))
    for read in (by_id(item.pk)[0], Item.objects.get(pk=item.pk, data__isnull=True)):
        assert all(getattr(read, field.attname) == getattr(item, field.attname) for field in Item._meta.fields)
    assert Attempt.objects.get(started_at=item.finished_at).item == item
    assert Queue.objects.get().items.filter(error="").count() == 2


def test_related_rows_and_annotations_come_in_the_same_query(items, django_assert_num_queries):
    by_id = prepared.rows(lambda pk: Item.objects.filter(pk=pk).select_related("queue").annotate(due=F("due_by")))
    with django_assert_num_queries(1):
        assert [(item.queue.name, item.due) for item in by_id(items[1].pk)] == [("q", items[1].due_by)]


def test_a_token_that_has_been_used_still_expires(world, admin_user):
    secret = UserToken.issue(user=admin_user, expires_at=timezone.now() + timedelta(minutes=1))[1]
    assert caller_for(secret).user == admin_user
    world.jump(timezone.now() + timedelta(minutes=1))
    assert caller_for(secret) is None
