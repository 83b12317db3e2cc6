"""The `where` of a trigger: conditions on the fields of a record."""

import json
import operator
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from django.core.exceptions import ValidationError
from django.db import models

from orchestrator.config import documents
from orchestrator.config.fields import NotationField
from orchestrator.config.json import parse_json

Condition = dict[str, Any]

ORDERINGS: dict[str, Callable[[Any, Any], bool]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
}
WITHOUT_VALUE = ("empty", "not_empty")
OPERATORS = ("=", "!=", *ORDERINGS, "contains", "starts_with", "in", *WITHOUT_VALUE)
_LINE = re.compile(r"(.+?)(?:\s*(!=|<=|>=|=|<|>)\s*|\s+(contains|starts_with|in|empty|not_empty)(?:\s+|$))(.*)")
_NUMBER = re.compile(r"[-+]?\d{1,100}(\.\d+)?([eE][-+]?\d{1,3})?")


def pick(record: Any, path: str) -> Any:
    """`customer.country`, or `lines.0.amount`. None if it is not there."""
    if isinstance(record, dict) and path in record:
        return record[path]
    step, _, rest = path.partition(".")
    if isinstance(record, list) and step.isdecimal() and int(step) < len(record):
        return pick(record[int(step)], rest) if rest else record[int(step)]
    return pick(record.get(step), rest) if isinstance(record, dict) and rest else None


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)


def _comparable(found: Any, wanted: Any) -> tuple[Any, Any] | None:
    """Numbers compare as numbers, also when they come as text. A number and a word do not compare."""
    texts = _text(found), _text(wanted)
    is_number = [bool(_NUMBER.fullmatch(text.strip())) for text in texts]
    if all(is_number):
        return Decimal(texts[0]), Decimal(texts[1])
    return None if is_number[1] and not isinstance(wanted, str) else texts


def _equal(found: Any, wanted: Any) -> bool:
    if isinstance(found, str) and isinstance(wanted, str):  # so that 007 is not 7
        return found == wanted
    pair = _comparable(found, wanted)
    return pair is not None and bool(pair[0] == pair[1])


def holds(condition: Condition, found: Any) -> bool:
    op, wanted = str(condition["op"]), condition.get("value")
    if op in WITHOUT_VALUE:
        return (found in (None, "", [], {})) == (op == "empty")
    if op in {"=", "!="}:
        return _equal(found, wanted) == (op == "=")
    if found is None:
        return False
    if op == "in":
        return any(_equal(found, each) for each in condition["value"])
    if op == "contains":
        return any(_equal(each, wanted) for each in found) if isinstance(found, list) else _text(wanted) in _text(found)
    if op == "starts_with":
        return _text(found).startswith(_text(wanted))
    pair = _comparable(found, wanted)
    return pair is not None and ORDERINGS[op](*pair)


def as_line(condition: Condition) -> str:
    value = f" {json.dumps(condition['value'], ensure_ascii=False)}" if "value" in condition else ""
    return f"{condition['field']} {condition['op']}{value}"


class ConditionsField(NotationField, models.JSONField[Any, Any]):
    """As one text, there is one condition on each line: total > 100."""

    multiline = True

    def read(self, raw: Any) -> Any:
        return [_condition(entry) for entry in raw] if isinstance(raw, list) else super().read(raw)

    def parse(self, text: str) -> Any:
        if text.lstrip().startswith("["):
            return self.read(documents.parse(text))
        return [_condition(_from_line(line.strip())) for line in text.splitlines() if line.strip()]

    def as_text(self, value: list[Condition] | None) -> str:
        return "\n".join(map(as_line, value or []))


def _from_line(line: str) -> Condition:
    if not (parts := _LINE.fullmatch(line)):
        raise ValidationError(f"{line!r} is not a condition. Write: total > 100")
    op, value = parts[2] or parts[3], parts[4]
    if op == "in" and value and not value.startswith("["):
        return {"field": parts[1], "op": op, "value": [_typed_value(item.strip()) for item in value.split(",")]}
    return {"field": parts[1], "op": op} | ({"value": _typed_value(value)} if value else {})


def _typed_value(text: str) -> Any:
    """As JSON if it is that, and otherwise as it stands: #12, +45 and Re: x are text."""
    try:
        return parse_json(text)
    except ValueError:
        return text[1:-1] if len(text) > 1 and text[0] == text[-1] == "'" else text


def _condition(entry: Any) -> Condition:
    if not isinstance(entry, dict) or not entry.get("field") or not set(entry) <= {"field", "op", "value"}:
        raise ValidationError('Each condition has field, op and value: {field: total, op: ">", value: 100}.')
    condition = {"field": str(entry["field"]).strip(), "op": str(entry.get("op", "=")).strip()}
    if condition["op"] not in OPERATORS:
        raise ValidationError(f"{condition['op']!r} is not one of {', '.join(OPERATORS)}.")
    if condition["op"] in WITHOUT_VALUE:
        return condition
    if "value" not in entry or (condition["op"] == "in") != isinstance(entry["value"], list):
        raise ValidationError(
            f"{condition['op']} needs {'a list of values' if condition['op'] == 'in' else 'one value'}."
        )
    return condition | {"value": documents.as_json(entry["value"])}


class WithConditions(models.Model):
    where = ConditionsField(
        "only where",
        default=list,
        blank=True,
        help_text=f"One condition on each line: customer.country = DK. Operators: {' '.join(OPERATORS)}",
    )
    match = models.CharField(max_length=3, choices=[("all", "All must hold"), ("any", "One is enough")], default="all")

    class Meta:
        abstract = True

    def matches(self, *records: Any) -> bool:
        """A field is taken from the first of the records that has it."""

        def found(path: str) -> Any:
            return next((value for record in records if (value := pick(record, path)) is not None), None)

        results = (holds(condition, found(condition["field"])) for condition in self.where)
        return not self.where or (all(results) if self.match == "all" else any(results))

    def where_in_words(self) -> str:
        return (
            f" where {(' and ' if self.match == 'all' else ' or ').join(map(as_line, self.where))}"
            if self.where
            else ""
        )
