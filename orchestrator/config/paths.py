"""Where each field of a model stands in a file: `name`, or `schedule.cron`."""

from functools import cache
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import Field

from orchestrator.config.models import ConfigModel

AnyField = Field[Any, Any]


@cache
def fields_by_path(model: type[ConfigModel]) -> dict[str, AnyField]:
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


def by_path(error: ValidationError, model: type[ConfigModel]) -> ValidationError:
    """The same error, with each field under the name that users know."""
    paths = {field.name: path for path, field in fields_by_path(model).items()}
    return ValidationError({paths.get(name, name): found for name, found in error.update_error_dict({}).items()})
