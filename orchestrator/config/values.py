"""One field's value, from and to the plain data of a file or a request."""

import json
import os
from typing import Any

from django.core.exceptions import ValidationError
from django.db import models

from orchestrator.config import documents
from orchestrator.config.fields import DateTimeField, NotationField, one_text
from orchestrator.config.models import ConfigModel
from orchestrator.config.paths import AnyField
from orchestrator.text.words import parse_switch
from orchestrator.vault.fields import SecretField

EMPTY: tuple[Any, ...] = (None, "", [], {})


def read(field: AnyField, raw: Any) -> Any:
    """Nothing, or empty text, is the field's default."""
    if raw is None or raw == "":
        return field.get_default()
    if isinstance(field, NotationField):
        return field.read(raw)
    if isinstance(field, models.JSONField):
        return field.get_default() if (data := _read_free_form(raw)) is None else data
    if isinstance(field, models.BooleanField):
        return parse_switch(one_text(raw))
    if field.choices:
        return _read_choice(field, one_text(raw))
    return field.to_python(one_text(raw))


def _read_free_form(raw: Any) -> Any:
    data = documents.as_json(documents.parse(raw) if type(raw) is str else raw)
    try:
        json.dumps(data, allow_nan=False)
    except (TypeError, ValueError):
        raise ValidationError("It holds a value that JSON cannot express.") from None
    return data


def _read_choice(field: AnyField, text: str) -> str:
    choices = [str(value) for value, _ in field.flatchoices]
    if (choice := text.strip().lower()) not in choices:
        raise ValidationError(f"{text!r} is not one of {', '.join(choices)}.")
    return choice


def read_secret(raw: Any, *, environment: bool) -> str:
    if not (isinstance(raw, dict) and list(raw) == ["env"]):
        return "" if raw is None else one_text(raw)
    if not environment:
        raise ValidationError("Only the command line resolves {env: NAME}. Give the secret itself.")
    if not (secret := os.environ.get(one_text(raw["env"]))):
        raise ValidationError(f"The environment variable {raw['env']} is not set.")
    return secret


def write(owner: ConfigModel, field: AnyField) -> Any:
    if isinstance(field, SecretField) and not owner.reveals(field.name):
        raise TypeError("A secret is never written out.")
    if field.many_to_many:
        return sorted(target.name for target in owner.linked(field.name))
    value = getattr(owner, field.name, None)
    if value is None:
        return None
    if field.is_relation:
        return value.name
    if isinstance(field, DateTimeField):
        value = value.astimezone(owner.zone)
    if isinstance(value, models.Choices):
        value = value.value
    return field.write(value) if isinstance(field, NotationField) else value
