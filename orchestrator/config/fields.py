"""Model fields that read what people type, the same way in a form, a file and the API."""

import csv
import unicodedata
from collections.abc import Callable
from datetime import datetime, time, timedelta
from typing import Any

from django.core.exceptions import ValidationError
from django.db import models

from orchestrator.times import notation

PRIORITIES = {"low": 1, "normal": 2, "high": 3, "medium": 2}


def _with_defaults(given: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    return defaults | given


def one_text(raw: Any) -> str:
    if isinstance(raw, bool):
        return str(raw).lower()
    if not isinstance(raw, str | int | float):
        raise ValidationError("Give one value here, not a list or a mapping. Text needs quotes around it.")
    return str(raw)


class NotationField:
    """A field with a notation of its own: `parse` reads text, `write` gives what `parse` reads back."""

    multiline = False

    def read(self, raw: Any) -> Any:
        """From the plain data of a file or a request."""
        return self.parse(one_text(raw))

    def parse(self, text: str) -> Any:
        raise NotImplementedError

    def write(self, value: Any) -> Any:
        return value

    def as_text(self, value: Any) -> str:
        return "" if value is None else str(self.write(value))


def clean_name(text: str) -> str:
    return unicodedata.normalize("NFC", text).strip()


class NameField(NotationField, models.CharField[str, str]):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **_with_defaults(kwargs, {"max_length": 200}))

    def parse(self, text: str) -> str:
        name = clean_name(text)
        if "/" in name or name in {".", ".."}:
            raise ValidationError("A name cannot contain /, or be only one or two dots.")
        if any(unicodedata.category(character) == "Cc" for character in name):
            raise ValidationError("A name cannot contain a line break or another control character.")
        return name


class DurationField(NotationField, models.DurationField[Any, Any]):
    def __init__(self, *args: Any, shortest: str = "1s", longest: str = "3660d", **kwargs: Any) -> None:
        self.shortest, self.longest = shortest, longest
        super().__init__(*args, **kwargs)

    def parse(self, text: str) -> timedelta:
        duration = notation.parse_duration(text)
        if duration < notation.parse_duration(self.shortest):
            raise ValidationError(f"It must be at least {self.shortest}.")
        if duration > notation.parse_duration(self.longest):
            raise ValidationError(f"It must be at most {self.longest}.")
        return duration

    def write(self, value: timedelta) -> str:
        return notation.format_duration(value)


class TimeOfDayField(NotationField, models.TimeField[Any, Any]):
    def parse(self, text: str) -> time:
        return notation.parse_time_of_day(text)

    def write(self, value: time) -> str:
        return notation.format_time_of_day(value)


class DateTimeField(NotationField, models.DateTimeField[Any, Any]):
    """Typed without an offset, it stays naive until its model's `clean_fields` reads it in its own zone."""

    def __init__(self, *args: Any, default_time: time = time.min, **kwargs: Any) -> None:
        self.default_time = default_time
        super().__init__(*args, **kwargs)

    def parse(self, text: str) -> datetime:
        return notation.parse_datetime(text, default_time=self.default_time)

    def write(self, value: datetime) -> str:
        return value.isoformat()


class TimezoneField(NotationField, models.CharField[str, str]):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **_with_defaults(kwargs, {"max_length": 64}))

    def parse(self, text: str) -> str:
        return notation.parse_zone_name(text)


class PriorityField(NotationField, models.IntegerField[int, int]):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **_with_defaults(kwargs, {"default": PRIORITIES["normal"]}))

    def parse(self, text: str) -> int:
        try:
            priority = PRIORITIES.get(text.strip().lower()) or int(text)
        except ValueError:
            raise ValidationError(f"{text!r} is not low, normal, high or a whole number.") from None
        if abs(priority) >= 2**31:
            raise ValidationError(f"{text} is too large for a priority.")
        return priority

    def write(self, value: int) -> str | int:
        return next((word for word, number in PRIORITIES.items() if number == value), value)


class OrdinalField(NotationField, models.SmallIntegerField[Any, Any]):
    """The N-th of something, or `last`, which is stored as -1."""

    def __init__(self, *args: Any, highest: int = 31, **kwargs: Any) -> None:
        self.highest = highest
        super().__init__(*args, **kwargs)

    def parse(self, text: str) -> int:
        typed = text.strip().lower()
        if typed in {"last", "-1"}:
            return -1
        if typed.isdecimal() and len(typed) < 4 and 1 <= int(typed) <= self.highest:
            return int(typed)
        raise ValidationError(f"{text!r} is neither a number from 1 to {self.highest} nor last.")

    def write(self, value: int) -> str | int:
        return "last" if value == -1 else value


class ListField(NotationField, models.JSONField[Any, Any]):
    """A set of short texts in the order given. As one text, they are separated by commas, as in CSV."""

    def __init__(
        self, *args: Any, item: Callable[[str], str] = clean_name, multiline: bool = False, **kwargs: Any
    ) -> None:
        self.multiline = self.multiline or multiline
        self.item = item
        super().__init__(*args, **_with_defaults(kwargs, {"default": list, "blank": True}))

    def read(self, raw: Any) -> Any:
        return self.parse_items([one_text(item) for item in raw]) if isinstance(raw, list) else super().read(raw)

    def parse(self, text: str) -> list[str]:
        try:
            return self.parse_items(
                [item for line in csv.reader(text.splitlines(), skipinitialspace=True) for item in line]
            )
        except csv.Error as error:
            raise ValidationError(f"It cannot be read as a list: {error}.") from None

    def parse_items(self, items: list[str]) -> list[str]:
        return list(dict.fromkeys(self.item(item) for item in items if item.strip()))

    def as_text(self, value: list[str] | None) -> str:
        if self.multiline:
            return "\n".join(value or [])
        return ", ".join(
            '"{}"'.format(item.replace('"', '""')) if set(item) & {",", '"'} else item for item in value or []
        )


class ArgumentListField(ListField):
    """A program and its arguments, exactly as given. As one text, there is one on each line."""

    multiline = True

    def parse(self, text: str) -> list[str]:
        return text.strip().splitlines()

    def parse_items(self, items: list[str]) -> list[str]:
        return items


class MappingField(NotationField, models.JSONField[Any, Any]):
    """Names with a value each. As one text, there is one NAME=value on each line."""

    multiline = True

    def __init__(self, *args: Any, item: Callable[[str], Any] = str, **kwargs: Any) -> None:
        self.item = item
        super().__init__(*args, **_with_defaults(kwargs, {"default": dict, "blank": True}))

    def read(self, raw: Any) -> Any:
        if isinstance(raw, dict):
            return self.parse_pairs({one_text(name): one_text(value) for name, value in raw.items()})
        return super().read(raw)

    def parse(self, text: str) -> dict[str, Any]:
        lines = [line for line in text.splitlines() if line.strip()]
        if not all("=" in line for line in lines):
            raise ValidationError("Write one NAME=value on each line.")
        return self.parse_pairs(dict(line.split("=", 1) for line in lines))

    def parse_pairs(self, pairs: dict[str, str]) -> dict[str, Any]:
        if any("=" in name or not name.strip() for name in pairs):
            raise ValidationError("A name cannot be empty or contain =.")
        return {name.strip(): self.item(value) for name, value in sorted(pairs.items())}

    def as_text(self, value: dict[str, Any] | None) -> str:
        return "\n".join(f"{name}={item}" for name, item in (value or {}).items())


def whole_number(text: str) -> int:
    if not text.strip().isdecimal() or len(text) > 9:
        raise ValidationError(f"{text!r} is not a whole number.")
    return int(text)
