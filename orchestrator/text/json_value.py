"""The type of parsed JSON. pydantic has the same type, but importing it would add 5 MB to each service."""

from typing import TypeAlias

JsonValue: TypeAlias = dict[str, "JsonValue"] | list["JsonValue"] | str | int | float | bool | None
