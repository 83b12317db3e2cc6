"""Items are exported with their types and their time zone, and can be uploaded again."""

import io

import pytest
from openpyxl import load_workbook

from orchestrator.tables.writing import write_table
from queues import tables
from queues.models import Item, Queue
from tests.support.world import apply

DATA = {"amount": -0.5, "rate": 1.234, "code": "-0.5", "long": 10**17 + 1, "id": "own", "data.a": "b"}


@pytest.fixture
def export(world, api, admin_client):
    apply("queues: [{name: q}, {name: typed, schema: {properties: {amount: {type: number}, rate: {type: number}}}}]")
    api.post("/queues/q/items", [{"reference": "007", "data": DATA, "deadline": "2027-02-01T12:00:00Z"}])
    admin_client.cookies["timezone"] = "Europe/Copenhagen"

    def download(file_format):
        values = {"action": f"export_{file_format}", "_selected_action": Item.objects.get().pk}
        return admin_client.post("/admin/queues/item/", values).getvalue()

    return download


def test_numbers_stay_numbers_and_times_name_their_zone(export):
    assert ",-0.5," in export("csv").decode()
    assert ",'-0.5," in export("csv").decode()
    row = dict(zip(*load_workbook(io.BytesIO(export("xlsx"))).active.values, strict=True))
    assert (row["amount"], row["code"], row["long"]) == (-0.5, "-0.5", "100000000000000001")
    assert (row["deadline"], row["export_timezone"]) == ("2027-02-01 13:00:00+01:00", "Europe/Copenhagen")


@pytest.mark.parametrize(("file_format", "queue"), [("xlsx", "q"), ("csv", "q"), ("csv", "typed")])
def test_an_export_that_is_uploaded_again_gives_the_same_data(export, file_format, queue):
    [item] = tables.read_upload(Queue.objects.get(name=queue), export(file_format)).items()
    assert item.data == DATA
    assert (item.reference, item.deadline) == ("007", Item.objects.get().deadline)


def test_id_and_status_are_data_in_a_file_that_is_no_export(export):
    [item] = tables.read_upload(Queue.objects.get(name="q"), b"reference,id,status\na,1,open\n").items()
    assert item.data == {"id": "1", "status": "open"}


@pytest.mark.parametrize("file_format", ["csv", "xlsx"])
def test_every_type_comes_back_and_no_item_gains_the_keys_of_another(world, api, file_format):
    apply("queues: [{name: q}]")
    data = [{"paid": False, "lines": [{"n": 1}], "note": None, "empty": ""}, {"paid": "false"}]
    api.post("/queues/q/items", [{"data": each} for each in data])
    content = write_table(tables.export_rows(Item.objects.order_by("pk")), file_format, "items")
    assert [item.data for item in tables.read_upload(Queue.objects.get(), content).items()] == data
