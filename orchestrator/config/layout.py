"""Where each field of a model stands in a file: `name`, or `schedule.cron`."""

from collections.abc import Iterable
from difflib import get_close_matches
from functools import cache
from typing import Any

from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.db.models import Field

from orchestrator.config.models import Configured

AnyField = Field[Any, Any]


@cache
def fields_by_path(model: type[Configured]) -> dict[str, AnyField]:
    paths = {
        name: f"{section}.{name.removeprefix(f'{section}_')}"
        for section, names in model.sections.items()
        for name in names
    }
    paths |= model.written_as
    fields: list[AnyField] = [*model._meta.fields, *model._meta.many_to_many]
    fields.sort(key=lambda field: (field.name != "name", field.creation_counter))
    return {paths.get(f.name, f.name): f for f in fields if f.editable and not f.auto_created}


def nested(flat: dict[str, Any]) -> dict[str, Any]:
    entry: dict[str, Any] = {}
    for path, value in flat.items():
        section, _, key = path.rpartition(".")
        (entry.setdefault(section, {}) if section else entry)[key] = value
    return entry


def suggestion(word: str, known: Iterable[str]) -> str:
    nearest = get_close_matches(word.lower(), list(known), n=1)
    return f" Did you mean {nearest[0]}?" if nearest else ""


def by_path(error: ValidationError, model: type[Configured]) -> ValidationError:
    """The same error, with each field under the name that users know."""
    paths = {field.name: path for path, field in fields_by_path(model).items()}
    return ValidationError({paths.get(name, name): found for name, found in error.update_error_dict({}).items()})


def sentences(error: ValidationError) -> list[str]:
    if not hasattr(error, "error_dict"):
        return error.messages
    return [
        message if path == NON_FIELD_ERRORS else f"{path}: {message}"
        for path, messages in error.message_dict.items()
        for message in messages
    ]
