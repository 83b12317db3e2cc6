"""Maps a model's fields to their paths in files and the API, such as `name` or `schedule.cron`."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import Field

from orchestrator.config.models import ConfigModel

AnyField = Field[Any, Any]


@cache
def fields_by_path(model: type[ConfigModel]) -> dict[str, AnyField]:
    """Returns the editable fields in export order: `name`, then the rest in order of declaration."""
    paths_by_name = {}
    for section, names in model.sections.items():
        for name in names:
            key = name.removeprefix(f"{section}_")
            paths_by_name[name] = f"{section}.{key}"
    paths_by_name |= model.written_as

    # Django's fields compare by their order of declaration. ModelForm sorts them the same way.
    fields: list[AnyField] = sorted([*model._meta.fields, *model._meta.many_to_many])
    fields.sort(key=lambda field: field.name != "name")
    editable = [field for field in fields if field.editable and not field.auto_created]
    return {paths_by_name.get(field.name, field.name): field for field in editable}


def section_of(path: str) -> str:
    """Returns "schedule" for "schedule.cron", and "" for a path that is in no section."""
    return path.rpartition(".")[0]


def nest(values_by_path: Mapping[str, object]) -> dict[str, object]:
    """Converts {"git.url": x} to {"git": {"url": x}}."""
    entry: dict[str, object] = {}
    sections: dict[str, dict[str, object]] = {}
    for path, value in values_by_path.items():
        section, _, key = path.rpartition(".")
        if section:
            sections.setdefault(section, {})[key] = value
            entry[section] = sections[section]
        else:
            entry[key] = value
    return entry


def key_errors_by_path(error: ValidationError, model: type[ConfigModel]) -> ValidationError:
    """Returns the same error, keyed by the paths that users know and not by field names."""
    paths_by_name = {field.name: path for path, field in fields_by_path(model).items()}
    errors_by_name = error.update_error_dict({})
    return ValidationError({paths_by_name.get(name, name): errors for name, errors in errors_by_name.items()})
