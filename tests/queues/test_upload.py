"""Adding queue items from CSV and XLSX files."""

from datetime import datetime

import pytest
from django.core.exceptions import ValidationError

from queues import tables
from queues.models import Item, Queue
from tests.support.spreadsheets import workbook
from tests.support.world import apply, utc

PLAIN_CSV = 'reference,deadline,Navn,amount\n00123,2027-01-25 14:00,"Søren Æbeltoft, ApS",1250.5\n'


@pytest.fixture
def upload(robot):
    apply("queues: [{name: q, schema: {properties: {amount: {type: number}}}}]")
    return lambda content, **options: tables.upload(Queue.objects.get(), content, "test", **options)


@pytest.mark.parametrize(
    "content",
    [
        PLAIN_CSV.encode(),
        PLAIN_CSV.encode("utf-8-sig"),
        PLAIN_CSV.replace("\n", "\r\n").encode("cp1252"),
        "Reference;DEADLINE;Navn;Amount\r\n00123;25.01.2027 14:00;Søren Æbeltoft, ApS;1.250,50\r\n;;;\r\n".encode(
            "cp1252"
        ),
        "Invoices\t\t\t\n\nreference\tdeadline\tNavn\tamount\n00123\t1/25/2027 2:00 PM\tSøren Æbeltoft, ApS\t1,250.50\n".encode(
            "utf-16"
        ),
        "sep=;\nreference;deadline;Navn;amount\n00123;25/01/2027 14:00;Søren Æbeltoft, ApS;1 250,5\n".encode(),
        f"```csv\n{PLAIN_CSV}```\n".encode(),
        PLAIN_CSV.replace("1250.5", "1.2505E+03").encode(),
        workbook(
            [
                ["reference", "deadline", "Navn", "amount"],
                [123, datetime(2027, 1, 25, 14), "Søren Æbeltoft, ApS", 1250.5],
            ],
            {"A2": "00000"},
        ),
    ],
    ids=["plain", "bom", "windows", "danish", "american", "french", "fenced", "scientific", "xlsx"],
)
def test_files_that_excel_saves_in_different_countries_give_the_same_item(upload, content):
    upload(content)
    item = Item.objects.get()
    assert (item.reference, item.deadline) == ("00123", utc("2027-01-25 14:00"))
    assert item.data == {"Navn": "Søren Æbeltoft, ApS", "amount": 1250.5}


@pytest.mark.parametrize(
    ("content", "amount"),
    [
        (b"reference;amount\n1;9,995E+01\n", 99.95),
        (b"amount\n-1.20E+03\n", -1200),
        (workbook([["amount"], [0.00001]]), 0.00001),
    ],
    ids=["comma", "whole", "xlsx"],
)
def test_a_number_may_have_an_exponent(upload, content, amount):
    upload(content)
    assert Item.objects.get().data == {"amount": amount}


def test_a_customer_named_total_is_not_mistaken_for_a_row_of_totals(upload):
    upload(b"customer,city\nShell,London\nTotal,Paris\n")
    assert Item.objects.count() == 2


def test_the_encoding_can_be_given(upload):
    upload("reference,city\n1,Plzeň\n".encode("cp1250"), encoding="windows-1250")
    assert Item.objects.get().data == {"city": "Plzeň"}


@pytest.mark.parametrize(
    ("row", "error"),
    [
        ("2,01/02/2027,x,1", "row 3: deadline: '01/02/2027' is ambiguous"),
        ("2,,x,1.250", "row 3: amount: '1.250' is ambiguous"),
        ("2,,x,1.23457E+11", "row 3: amount: '1.23457E.11' has lost its last digits"),
        ("2,,x,much", "row 3: amount: 'much' is not a number."),
        ("2,,x,1,extra", "row 3: there is a value in a column that has no heading."),
        ("Total,,,1250.5", "row 3: this looks like a total"),
        (",,I alt:,1250.5", "row 3: this looks like a total"),
        ('2,,"x,1', "a quotation mark is out of place or never closed"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_added(upload, row, error):
    with pytest.raises(ValidationError, match=error):
        upload(f"{PLAIN_CSV}{row}\n".encode())
    assert not Item.objects.exists()
