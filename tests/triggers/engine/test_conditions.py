"""The notation and the operators of a trigger's `where`."""

import pytest
from django.core.exceptions import ValidationError
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.world import apply
from triggers.engine.condition_notation import OPERATORS, clean_condition
from triggers.engine.conditions import ConditionsField, condition_matches, get_by_path
from triggers.webhook.models import WebhookTrigger

RECORD = {
    "subject": "Re: +45 #12",
    "total": "100.50",
    "n": 9,
    "code": "007",
    "customer": {"country": "DK"},
    "tags": ["a"],
    "note": "",
    "ok": True,
}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("total > 99", True),
        ("total = 100.5", True),
        ("n < 10", True),
        ("n >= '10'", False),
        ("n <= 9", True),
        ("code = 007", True),
        ("code = '7'", False),
        ("customer.country != DK", False),
        ("customer.country > 5", False),
        ("customer.country in SE, DK", True),
        ("customer.country starts_with D", True),
        ("tags contains a", True),
        ("tags.0 = a", True),
        ("subject contains #12", True),
        ("subject starts_with Re: +45", True),
        ("note empty", True),
        ("missing not_empty", False),
        ("missing < 5", False),
        ("ok = true", True),
    ],
)
def test_a_condition_is_parsed_written_back_and_matched(line, expected):
    field = ConditionsField()
    [condition] = field.parse(line)
    assert field.parse(field.as_text([condition])) == [condition]
    assert condition_matches(condition, get_by_path(RECORD, condition["field"])) is expected


def parse(text):
    return [tuple(condition.values()) for condition in ConditionsField().parse(text)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("total > 100 and country = DK", [("total", ">", 100), ("country", "=", "DK")]),
        ('where total>100 AND country = "DK"', [("total", ">", 100), ("country", "=", "DK")]),
        ("a = x && b empty and c in 1, 2", [("a", "=", "x"), ("b", "empty"), ("c", "in", [1, 2])]),
        ("a = x and b not_empty", [("a", "=", "x"), ("b", "not_empty")]),
        ('a = "x or y" or b in ["c and d"]', [("a", "=", "x or y"), ("b", "in", ["c and d"])]),
        ("status == open", [("status", "=", "open")]),
        ("status<>open", [("status", "!=", "open")]),
        ("total ≥ 5", [("total", ">=", 5)]),
        ("name = Smith and Sons", [("name", "=", "Smith and Sons")]),
        ("name = O'Brien and city = 'd'Arc'", [("name", "=", "O'Brien"), ("city", "=", "d'Arc")]),
        ("name = “Nord AG”", [("name", "=", "Nord AG")]),
        ("state = OR", [("state", "=", "OR")]),
        ("state in OR, WA", [("state", "in", ["OR", "WA"])]),
        ("country in (DK, 'a, b')", [("country", "in", ["DK", "a, b"])]),
        ("country in [DK, SE]", [("country", "in", ["DK", "SE"])]),
        ('"Amount in EUR" > 1', [("Amount in EUR", ">", 1)]),
        ("Is Paid (EUR) = true", [("Is Paid (EUR)", "=", True)]),
        ("lines[0][sku] = A", [("lines[0][sku]", "=", "A")]),
        ("Amount(EUR) > 1", [("Amount(EUR)", ">", 1)]),
        ("2027 > 100", [("2027", ">", 100)]),
        ("day = today", [("day", "=", "today")]),
        ("version starts_with 1.10", [("version", "starts_with", "1.10")]),
        ("[{field: v, op: contains, value: 1.10}]", [("v", "contains", "1.10")]),
        ("[{field: v, op: <>, value: 1}]", [("v", "!=", 1)]),
        ("link = https://example.com/?a=b", [("link", "=", "https://example.com/?a=b")]),
        ("html contains <b>", [("html", "contains", "<b>")]),
        ("due >= 2027-03-15 08:00", [("due", ">=", "2027-03-15 08:00")]),
    ],
)
def test_a_line_means_what_it_says(text, expected):
    assert parse(text) == expected


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("total > 100,50", "like 1000.50"),
        ("total = 1.000,50", "like 1000.50"),
        ("total > 100 EUR", "like 1000.50"),
        ("total > $100", "like 1000.50"),
        ("due < 31.12.2027", "like 2027-03-15"),
        ("total => 100", "unknown or a second operator"),
        ("status === open", "unknown or a second operator"),
        ("status =~ open", "unknown or a second operator"),
        ("100 < total < 200", "unknown or a second operator"),
        ("country = DK, total > 100", "unknown or a second operator"),
        ("Amount in EUR > 100", "unknown or a second operator"),
        ("subject contains a; total > 1", "second operator"),
        ("status = open or closed", "'closed' is not a condition"),
        ("total > 100 and < 200", "is not a condition"),
        ("total > 100 and", "is not a condition"),
        ("country = DK and status is open", "is not a condition"),
        ("a = 1 and b = 2 or c = 3", "both 'and' and 'or'"),
        ("subject contains sent and paid in full", "may be a condition or a text"),
        ("status not in a, b", "the field would be 'status not'"),
        ("note is not empty", "the field would be"),
        ("name ~= x", "the field would be"),
        ("(a = 1 or b = 2)", "no parentheses"),
        ("note empty = false", "takes no value"),
        ("[{field: note, op: empty, value: false}]", "takes no value"),
        ("total in 100,50, 200,75", "like 1000.50"),
        ("subject contains = a", "second operator"),
        ("country in DK; SE", "one comma"),
        ('country = "DK', "quotes do not enclose"),
        ("paid = True", "small letters"),
        ("100 < total", "field comes first"),
        ("total + tax > 100", "the field would be"),
        ("len(lines) > 0", "the field would be"),
        ("lines[0].sku = A", "like lines.0.sku"),
        ("$.order.id = 5", "like lines.0.sku"),
        ("due < today", "like 2027-03-15"),
        ("due < now()", "like 2027-03-15"),
    ],
)
def test_a_line_that_could_be_misread_is_refused(text, error):
    with pytest.raises(ValidationError, match=error):
        parse(text)


TEXTS = st.lists(
    st.sampled_from([*OPERATORS, "and", "or", "where", "not", "a", "1", *" \"'[](),.-\\\n\u2028“”"]), min_size=1
).map("".join)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.tuples(TEXTS.filter(str.strip), st.sampled_from(OPERATORS), TEXTS | st.integers()), max_size=3))
def test_whatever_is_stored_is_printed_so_that_it_can_be_read_again(entries):
    conditions = []
    for name, op, value in entries:
        values = {"in": [value], "empty": None, "not_empty": None}
        conditions.append(clean_condition({"field": name, "op": op, "value": values.get(op, value)}))
    field = ConditionsField()
    assert field.parse(field.as_text(conditions)) == conditions
    for match in ("all", "any"):
        assert field.parse(WebhookTrigger(where=conditions, match=match).describe_conditions()) == conditions


def save(settings):
    apply(f"queues: [{{name: q}}]\ntriggers: [{{name: t, to_queue: q, webhook: {{secret: s, {settings}}}}}]")


def test_the_word_between_conditions_must_agree_with_match(world):
    with pytest.raises(ValidationError, match="set match to any"):
        save("where: a = 1 or b = 2")
    save("where: a = 1 or b = 2, match: any")
    assert WebhookTrigger.objects.get().matches({"b": 2})
    with pytest.raises(ValidationError, match="set match to all"):
        save("where: a = 1 and b = 2")


@pytest.mark.parametrize("value", ["100,50", "1 000", "100 EUR", "31.12.2027"])
def test_an_amount_or_a_date_is_not_compared_as_text(world, value):
    with pytest.raises(ValidationError, match="compares text"):
        save(f"where: [{{field: total, op: '>', value: '{value}'}}]")


@pytest.mark.parametrize(("op", "value"), [(">", "100,50"), ("=", "= open"), (">", "100 and country = DK")])
def test_a_condition_that_was_stored_misread_stays_and_is_pointed_out(world, admin_client, op, value):
    save("match: all")
    stored = [{"field": "total", "op": op, "value": value}]
    WebhookTrigger.objects.update(where=stored)
    save(f"match: any, where: '{ConditionsField().as_text(stored)}'")
    trigger = WebhookTrigger.objects.get()
    assert trigger.where == stored
    assert "The condition total" in admin_client.get(trigger.get_absolute_url()).text
