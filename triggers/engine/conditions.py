"""A trigger's `where`: conditions on the fields of a record, such as `total > 100`."""

import json
import operator
import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any, NotRequired, TypedDict

from django.core.exceptions import ValidationError
from django.db import models

from orchestrator.config import documents
from orchestrator.config.fields import NotationField, scalar_as_text
from orchestrator.config.json import parse_json

ORDER_OPERATORS: dict[str, Callable[[int, int], bool]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
}
OPERATORS_WITHOUT_VALUE = ("empty", "not_empty")
OPERATORS = ("=", "!=", *ORDER_OPERATORS, "contains", "starts_with", "in", *OPERATORS_WITHOUT_VALUE)

# An operator that is a word needs spaces around it. One that is a symbol does not.
_LINE = re.compile(
    r"(?P<field>.+?)"
    r"(?:\s*(?P<symbol>!=|<=|>=|=|<|>)\s*|\s+(?P<word>contains|starts_with|in|empty|not_empty)(?:\s+|$))"
    r"(?P<value>.*)"
)
_NUMBER = re.compile(r"[-+]?\d{1,100}(\.\d+)?([eE][-+]?\d{1,3})?")


class Condition(TypedDict):
    field: str
    op: str
    value: NotRequired[object]


# Matching a record.


def get_by_path(record: object, path: str) -> object:
    """Returns the value at a path such as `customer.country` or `lines.0.amount`, or None if there is none."""
    # A key may itself contain dots.
    if isinstance(record, dict) and path in record:
        return record[path]
    step, _, rest = path.partition(".")
    if isinstance(record, list) and step.isdecimal() and int(step) < len(record):
        element = record[int(step)]
        return get_by_path(element, rest) if rest else element
    if isinstance(record, dict) and rest:
        return get_by_path(record.get(step), rest)
    return None


def condition_matches(condition: Condition, actual: object) -> bool:
    """`actual` is the value that the record has in the condition's field."""
    op = condition["op"]
    expected = condition.get("value")
    if op in OPERATORS_WITHOUT_VALUE:
        is_empty = actual in (None, "", [], {})
        return is_empty if op == "empty" else not is_empty
    if op == "=":
        return _are_equal(actual, expected)
    if op == "!=":
        return not _are_equal(actual, expected)
    if actual is None:
        return False
    if op == "in":
        assert isinstance(expected, list)
        return any(_are_equal(actual, choice) for choice in expected)
    if op == "contains":
        if isinstance(actual, list):
            return any(_are_equal(element, expected) for element in actual)
        return _to_text(expected) in _to_text(actual)
    if op == "starts_with":
        return _to_text(actual).startswith(_to_text(expected))
    order = _compare(actual, expected)
    return order is not None and ORDER_OPERATORS[op](order, 0)


def _are_equal(actual: object, expected: object) -> bool:
    # Two strings are never compared as numbers, so that the code "007" does not equal "7".
    if isinstance(actual, str) and isinstance(expected, str):
        return actual == expected
    return _compare(actual, expected) == 0


def _compare(actual: object, expected: object) -> int | None:
    """Returns -1, 0 or 1 if `actual` is less than, equal to or greater than `expected`.

    Numbers are compared as numbers, even when they are written as text.
    Returns None if a number is expected and the actual value is not one.
    """
    actual_text = _to_text(actual)
    expected_text = _to_text(expected)
    if _is_number(expected_text):
        if _is_number(actual_text):
            return int(Decimal(actual_text).compare(Decimal(expected_text)))
        if not isinstance(expected, str):
            return None
    if actual_text == expected_text:
        return 0
    return -1 if actual_text < expected_text else 1


def _is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text.strip()) is not None


def _to_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)


def _first_value(records: Iterable[object], path: str) -> object:
    for record in records:
        value = get_by_path(record, path)
        if value is not None:
            return value
    return None


# Reading and writing conditions.


def format_condition(condition: Condition) -> str:
    line = f"{condition['field']} {condition['op']}"
    if "value" in condition:
        line += f" {json.dumps(condition['value'], ensure_ascii=False)}"
    return line


def _parse_line(line: str) -> Condition:
    parts = _LINE.fullmatch(line)
    if not parts:
        raise ValidationError(f"{line!r} is not a condition. Write it like this: total > 100")
    op = parts["symbol"] or parts["word"]
    value = parts["value"]
    entry: dict[str, object] = {"field": parts["field"], "op": op}
    if op == "in" and value and not value.startswith("["):
        entry["value"] = [_parse_value(choice.strip()) for choice in value.split(",")]
    elif value:
        entry["value"] = _parse_value(value)
    return _clean_condition(entry)


def _parse_value(text: str) -> object:
    """Reads the text as JSON if it is valid JSON. Anything else, such as `#12`, `+45` or `Re: x`, is a string."""
    try:
        return parse_json(text)
    except ValueError:
        is_quoted = len(text) > 1 and text.startswith("'") and text.endswith("'")
        return text[1:-1] if is_quoted else text


def _clean_condition(entry: object) -> Condition:
    if not isinstance(entry, dict) or not entry.get("field") or not set(entry) <= {"field", "op", "value"}:
        raise ValidationError('Each condition has field, op and value: {field: total, op: ">", value: 100}.')
    field = str(entry["field"]).strip()
    op = str(entry.get("op", "=")).strip()
    if op not in OPERATORS:
        raise ValidationError(f"{op!r} is not one of {', '.join(OPERATORS)}.")
    if op in OPERATORS_WITHOUT_VALUE:
        return {"field": field, "op": op}
    needs_list = op == "in"
    if "value" not in entry or isinstance(entry["value"], list) != needs_list:
        needed = "a list of values" if needs_list else "one value"
        raise ValidationError(f"The operator {op} needs {needed}.")
    return {"field": field, "op": op, "value": documents.as_json(entry["value"])}


class ConditionsField(NotationField, models.JSONField[Any, Any]):
    """A list of conditions. As text, it has one condition on each line."""

    multiline = True

    def read(self, raw: object) -> list[Condition]:
        if isinstance(raw, list):
            return [_clean_condition(entry) for entry in raw]
        return self.parse(scalar_as_text(raw))

    def parse(self, text: str) -> list[Condition]:
        if text.lstrip().startswith("["):
            return self.read(documents.parse(text))
        return [_parse_line(line.strip()) for line in text.splitlines() if line.strip()]

    def as_text(self, value: list[Condition] | None) -> str:
        return "\n".join(format_condition(condition) for condition in value or [])


class WithConditions(models.Model):
    """Adds `where` and `match` to a kind of trigger."""

    where = ConditionsField(
        "only where",
        default=list,
        blank=True,
        help_text=f"One condition on each line, such as customer.country = DK. Operators: {' '.join(OPERATORS)}",
    )
    match = models.CharField(
        max_length=3,
        choices=[("all", "All conditions must match"), ("any", "One condition is enough")],
        default="all",
    )

    class Meta:
        abstract = True

    def matches(self, *records: object) -> bool:
        """If several records are given, each field is read from the first record that has it."""
        if not self.where:
            return True
        results = (condition_matches(condition, _first_value(records, condition["field"])) for condition in self.where)
        return all(results) if self.match == "all" else any(results)

    def describe_conditions(self) -> str:
        """The end of a sentence, such as " where total > 100". Empty if there are no conditions."""
        if not self.where:
            return ""
        separator = " and " if self.match == "all" else " or "
        return " where " + separator.join(format_condition(condition) for condition in self.where)
