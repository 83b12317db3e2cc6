"""Trace finds the best match first, and looks inside the data."""

import pytest

from orchestrator.access.models import Role
from tests.support.world import apply, trigger, user_with
from triggers.engine import intake


@pytest.fixture
def add_item(world, api):
    apply("queues: [{name: q}]")
    return lambda reference, data=None: api.post("/queues/q/items", {"reference": reference, "data": data or {}})


def found(client, text):
    results = client.get("/admin/trace/", {"q": text}).context["results"]
    return [result.item.reference if result.item else result.event.title for result in results]


def test_an_exact_reference_comes_before_newer_partial_matches(world, add_item, admin_client):
    add_item("INV-1")
    world.jump("2027-01-04 09:00")
    for number in range(10, 35):
        add_item(f"INV-1{number}")
    assert found(admin_client, "inv-1")[:2] == ["INV-1", "INV-134"]


def test_an_exact_subject_comes_before_newer_partial_matches(given, admin_client):
    given("enabled: false, webhook: {}")
    for number, title in enumerate(["Order 7", *["Order 77"] * 21]):
        intake.record(trigger(), str(number), {}, title=title)
    assert found(admin_client, "Order 7")[0] == "Order 7"


@pytest.mark.parametrize("text", ["Søren", "SØREN", '"North"', "4512345678", "C:\\in"])
def test_a_value_is_found_in_the_data_of_items_and_events(given, add_item, admin_client, text):
    data = {"lines": [{"supplier": 'Søren "North"', "phone": 4512345678}], "path": "C:\\in"}
    given("enabled: false, webhook: {}")
    intake.record(trigger(), "1", data, title="event")
    add_item("item", data)
    add_item("other", {"supplier": "Smith"})
    assert sorted(found(admin_client, text)) == ["event", "item"]


def test_neither_a_key_nor_the_data_of_another_folder_is_found(add_item, admin_client, client):
    add_item("item", {"supplier": "Smith"})
    assert found(admin_client, "supplier") == []
    apply("folders: [{name: HR}]")
    client.force_login(user_with(Role.VIEWER, "HR"))
    assert found(client, "Smith") == []


def test_an_exact_reference_comes_first_whatever_the_case_of_its_letters(world, add_item, admin_client):
    add_item("Søren")
    world.jump("2027-01-04 09:00")
    add_item("Sørensen")
    assert found(admin_client, "SØREN") == ["Søren", "Sørensen"]
