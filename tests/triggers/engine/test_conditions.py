"""The notation and the operators of a trigger's `where`."""

import pytest

from triggers.engine.conditions import ConditionsField, condition_matches, get_by_path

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
