"""The pages of queues and items: the item's form, the audit log, filters, search and deleting."""

import csv
import io

import pytest
from auditlog.models import LogEntry

from queues.models import Item, Queue
from tests.orchestrator.console.markup import values_on
from tests.support.confirming import confirm, listed, open_action
from tests.support.world import apply

ITEMS = "/admin/queues/item/"
DATA = {
    "name": "Smith #2 Ltd",
    "phone": "+4512345678",
    "amount": 25000,
    "rate": 1.0,
    "paid": False,
    "note": None,
    "address": "\nMain St\r\nTown ",
    "lines": [{"n": "007"}],
    'a "b"\n': "x",
}


@pytest.fixture
def settled(api, add):
    def settled(ending, error="", **fields):
        add(fields)
        item_id = api.post("/queues/q/take", {})["item"]["id"]
        api.post(f"/items/{item_id}/settle", {"ending": ending, "error": error})
        return Item.objects.get(pk=item_id)

    return settled


def last_changes():
    return LogEntry.objects.latest("pk").changes


def test_an_edit_keeps_every_type_and_the_audit_log_has_the_old_and_new_data(admin_client, settled):
    item = settled("business_failure", data=DATA)
    _, values = open_action(admin_client, item, "edit")
    confirm(admin_client, item, "edit", values | {"data.amount": "52000", "data.phone": "+45 1 # home"})
    item.refresh_from_db()
    expected = DATA | {"amount": 52000, "phone": "+45 1 # home"}
    assert (item.status, repr(sorted(item.data.items()))) == ("new", repr(sorted(expected.items())))
    assert last_changes() == {"data.amount": [25000, 52000], "data.phone": ["+4512345678", "+45 1 # home"]}


def test_the_api_records_the_old_and_new_data_too(api, settled):
    item = settled("system_failure", data={"amount": 25000, "old": 1})
    assert LogEntry.objects.filter(changes__has_key="data.amount").count() == 1
    api.post(f"/items/{item.pk}/retry", {"data": {"amount": 52000}, "reference": "B"})
    assert last_changes() == {"reference": ["", "B"], "data.amount": [25000, 52000], "data.old": [1, None]}


@pytest.mark.parametrize(
    ("typed", "error"),
    [
        ({"data.amount": "25,000"}, "This must be a number"),
        ({"data.amount": "NaN"}, "This must be a number"),
        ({"data.amount": "true"}, "This must be a number"),
        ({"data.lines": "- n: 7"}, "This is not JSON"),
        ({"data.lines": '["\\u0000"]'}, "cannot be stored"),
        ({"data": '{"amount": 1}'}, "The data has 'amount' already"),
        ({"data": "[1]"}, "must be an object"),
        ({"priority": "soon"}, "soon"),
    ],
)
def test_a_value_of_another_type_is_refused(admin_client, settled, typed, error):
    item = settled("business_failure", data=DATA)
    _, values = open_action(admin_client, item, "edit")
    assert error in confirm(admin_client, item, "edit", values | typed)
    assert Item.objects.get().status == "failed"


def test_keys_are_added_and_removed_and_other_data_is_json(admin_client, settled):
    text_item = settled("business_failure", data="007 # x")
    _, values = open_action(admin_client, text_item, "edit")
    assert values["data"] == '"007 # x"'
    item = settled("business_failure", data={"a": "1", "b": 2})
    confirm(admin_client, text_item, "edit", values | {"data": '"008 # y"'})
    confirm(admin_client, item, "edit", {"remove": ["data.a"], "data": '{"a": 1}'})
    assert [item.data for item in Item.objects.order_by("pk")] == ["008 # y", {"a": 1, "b": 2}]


def test_a_stale_form_writes_only_its_own_changes_and_shows_a_conflict(admin_client, api, settled):
    item = settled("business_failure", data={"a": 1, "b": 1})
    _, values = open_action(admin_client, item, "edit")
    api.post(f"/items/{item.pk}/retry", {"data": {"a": 2, "b": 1, "c": 3}, "reference": "R"})
    assert "Somebody has changed this to '2'" in confirm(admin_client, item, "edit", values | {"data.a": "5"})
    confirm(admin_client, item, "edit", values | {"data.b": "7"})
    assert Item.objects.values_list("reference", "data").get() == ("R", {"a": 2, "b": 7, "c": 3})


def test_add_item_offers_the_keys_of_the_schema_and_of_the_latest_item(admin_client, add):
    apply("queues: [{name: q, schema: {properties: {amount: {type: number}, paid: {type: boolean}}}}]")
    add({"data": {"name": "Jones"}})
    queue = Queue.objects.get()
    _, values = open_action(admin_client, queue, "add_item")
    add({"data": {"other": 1}})
    confirm(admin_client, queue, "add_item", values | {"data.name": "Smith #2 Ltd", "data.amount": "1.50"})
    assert Item.objects.latest("pk").data == {"name": "Smith #2 Ltd", "amount": 1.5}
    assert last_changes()["data.name"] == [None, "Smith #2 Ltd"]


def test_items_are_filtered_and_exported_by_their_last_failure(admin_client, api, settled):
    settled("done", reference="done")
    system = settled("business_failure", reference="system")
    api.post(f"/items/{system.pk}/retry")
    api.post("/queues/q/take", {})
    api.post(f"/items/{system.pk}/settle", {"ending": "system_failure"})
    settled("business_failure", reference="business")
    for failure in ("business", "system"):
        assert [item.reference for item in listed(admin_client, ITEMS, failure=failure)] == [failure]
        [item] = api.get(f"/queues/q/items?failure={failure}")["items"]
        assert (item["reference"], item["failure"]) == (failure, failure)
    assert api.refusal("GET", "/queues/q/items?failure=x")[1] == "failure: 'x' is not one of business, system."

    selection = {"action": "export_csv", "_selected_action": list(Item.objects.values_list("pk", flat=True))}
    rows = csv.DictReader(io.StringIO(admin_client.post(ITEMS, selection).getvalue().decode("utf-8-sig")))
    assert {row["reference"]: row["failure"] for row in rows} == {
        "done": "",
        "system": "system",
        "business": "business",
    }


def test_search_covers_errors_tags_and_data_in_any_case(admin_client, settled):
    settled("done", data={"name": "other"})
    item = settled("business_failure", "No such vendor", tags=["Køge"], data={"name": 'Søren Ærø (a+b) "x"'})
    for text in ["such VENDOR", "KØGE", "SØREN ærø (A+B)", '"X"']:
        assert listed(admin_client, ITEMS, q=text) == [item], text


def test_deleting_a_queue_says_how_many_items_go(admin_client, api, settled):
    settled("done")
    settled("business_failure")
    page, _ = open_action(admin_client, Queue.objects.get(), "delete")
    assert "Deleting it erases 2 items (1 done, 1 failed)." in page
    assert "history are kept" not in page
    assert "2 items (1 done, 1 failed)" in api.refusal("DELETE", "/queues/q")[1]
    assert "1 queue deleted." in confirm(admin_client, Queue.objects.get(), "delete")


def test_the_dates_of_an_item_have_a_picker(world, admin_client):
    apply("queues: [{name: q}]")
    form = admin_client.post("/admin/queues/queue/do/add_item/", {"ids": Queue.objects.get().pk}).context["form"]
    assert [field.name for field in form if "data-picker" in str(field)] == ["not_before", "deadline"]


def test_a_new_item_that_is_edited_is_not_said_to_be_put_back(world, api, admin_client):
    apply("queues: [{name: q}]")
    api.post("/queues/q/items", {"reference": "a"})
    values = {"ids": Item.objects.get().pk, "confirmed": 1, "reference": "b"}
    assert "is still in the queue" in admin_client.post(f"{ITEMS}do/edit/", values, follow=True).text


def test_deleting_a_queue_asks_again_if_items_have_come_since(world, api, admin_client):
    apply("queues: [{name: q}]")
    url = "/admin/queues/queue/do/delete/"
    question = admin_client.post(url, {"ids": Queue.objects.get().pk})
    api.post("/queues/q/items", {"reference": "late"})
    question = admin_client.post(url, values_on(question))
    assert Item.objects.count() == 1
    assert "erases 1 item" in question.text
    admin_client.post(url, values_on(question))
    assert not Queue.objects.exists()


def test_an_action_on_a_deleted_item_says_so_on_the_list(world, api, admin_client):
    apply("queues: [{name: q}]")
    api.post("/queues/q/items", {"reference": "a"})
    item = Item.objects.get()
    values = {"ids": item.pk, "next": item.get_absolute_url(), "confirmed": 1}
    item.delete()
    assert "may have deleted" in admin_client.post(f"{ITEMS}do/edit/", values, follow=True).text


def test_the_audit_log_has_the_last_values_of_a_deleted_item(admin_client, settled):
    confirm(admin_client, settled("business_failure", data={"amount": 25000}), "delete")
    assert last_changes() == {"data.amount": [25000, None]}
