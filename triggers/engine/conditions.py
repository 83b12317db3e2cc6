"""A trigger's `where`: conditions on the fields of a record, such as `total > 100`."""

import json
import operator
import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any

from django.core.exceptions import ValidationError
from django.db import models

from orchestrator.config import documents
from orchestrator.config.fields import NotationField, scalar_as_text
from triggers.engine.condition_notation import (
    NUMBER,
    OPERATORS,
    OPERATORS_WITHOUT_VALUE,
    Condition,
    ParsedConditions,
    clean_condition,
    format_condition,
    parse_conditions,
)

COMPARISONS: dict[str, Callable[[int, int], bool]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
}
JOINERS = {"all": "and", "any": "or"}

# As text, amounts such as "100,50" and dates such as "15.03.2027" are in the wrong order.
_AMOUNT = re.compile(r"(?![\d.]+$)[-+]?[$€£]?\s?\d[\d.,'\s]{0,40}(%|[$€£]|\s[A-Za-z]{2,3}\.?)?")
_DATE_WITH_YEAR_LAST = re.compile(r"\d\d?[./-]\d\d?[./-]\d{4}")
# This matches a value that begins with the rest of an operator, or has another condition in it.
_MISREAD_VALUE = re.compile(r"^[=<>]+\s|\s(and|or)\s+[\w.]+\s*(!=|[=<>])", re.IGNORECASE)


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
    return order is not None and COMPARISONS[op](order, 0)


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
    return NUMBER.fullmatch(text.strip()) is not None


def _to_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)


def first_value(records: Iterable[object], path: str) -> object:
    for record in records:
        value = get_by_path(record, path)
        if value is not None:
            return value
    return None


# The fields of a trigger.


def _why_unordered(condition: Condition) -> str:
    """Empty unless the condition would compare an amount or a date as text."""
    value = condition.get("value")
    if condition["op"] not in COMPARISONS or not isinstance(value, str) or _is_number(value):
        return ""
    if not _AMOUNT.fullmatch(value) and not _DATE_WITH_YEAR_LAST.fullmatch(value):
        return ""
    return f"{format_condition(condition)} compares text. Write a number like 1000.50, or a date like 2027-03-15."


class ConditionsField(NotationField, models.JSONField[Any, Any]):
    """A list of conditions. As text, it has one condition on each line."""

    multiline = True

    def read(self, raw: object) -> list[Condition]:
        if isinstance(raw, list):
            return [clean_condition(entry) for entry in raw]
        return self.parse(scalar_as_text(raw))

    def parse(self, text: str) -> list[Condition]:
        if text.lstrip().startswith("["):
            return self.read(documents.parse(text))
        return parse_conditions(text)

    def validate(self, value: object, model_instance: models.Model | None) -> None:
        super().validate(value, model_instance)
        assert isinstance(value, list) and isinstance(model_instance, WithConditions)
        if isinstance(value, ParsedConditions) and value.joiner not in ("", JOINERS.get(model_instance.match)):
            needed = "any" if value.joiner == "or" else "all"
            raise ValidationError(f"The conditions are joined with {value.joiner!r}, so set match to {needed}.")
        unordered = [condition for condition in value if _why_unordered(condition)]
        if not unordered:
            return
        # A condition that is stored already must not block other changes, such as pausing the trigger.
        stored = self.model._base_manager.filter(pk=model_instance.pk).values_list(self.name, flat=True).first()
        for condition in unordered:
            if condition not in (stored or []):
                raise ValidationError(_why_unordered(condition))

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
        results = (condition_matches(condition, first_value(records, condition["field"])) for condition in self.where)
        return all(results) if self.match == "all" else any(results)

    def describe_conditions(self) -> str:
        """The end of a sentence, such as " where total > 100". Empty if there are no conditions."""
        if not self.where:
            return ""
        separator = f" {JOINERS[self.match]} "
        return " where " + separator.join(format_condition(condition) for condition in self.where)

    def condition_warnings(self) -> list[str]:
        """Names the stored conditions that probably mean something else than their author wanted."""
        warnings = []
        for condition in self.where:
            value = condition.get("value")
            if _why_unordered(condition):
                warnings.append(f"The condition {_why_unordered(condition)}")
            elif condition["op"] in ("=", "!=", *COMPARISONS) and _MISREAD_VALUE.search(_to_text(value)):
                warnings.append(
                    f"The condition {format_condition(condition)} takes all that is in the quotes as one text. "
                    "If that is not what you mean, write the condition again."
                )
        return warnings
