"""Describes a configured list's fields for OpenAPI, from its models."""

from typing import Any

from django.db import models

from orchestrator.config.fields import ListField, MappingField, OrdinalField, PriorityField
from orchestrator.config.paths import AnyField, fields_by_path
from orchestrator.editing.registry import ConfigList
from orchestrator.vault.fields import SecretField

_TEXTS = {"type": "array", "items": {"type": "string"}}
_TYPES: list[tuple[Any, dict[str, Any]]] = [
    (SecretField, {"type": "string", "writeOnly": True}),
    (ListField | models.ManyToManyField, _TEXTS),
    (MappingField, {"type": "object"}),
    (models.JSONField, {}),
    (PriorityField | OrdinalField, {"type": ["string", "integer"]}),
    (models.BooleanField, {"type": "boolean"}),
    (models.IntegerField, {"type": "integer"}),
]


def _schema(field: AnyField) -> dict[str, Any]:
    schema = next((schema for kind, schema in _TYPES if isinstance(field, kind)), {"type": "string"})
    choices = {"enum": [value for value, _ in field.flatchoices]} if field.choices else {}
    return schema | choices | {"description": str(field.help_text)}


def request_body(config_list: ConfigList) -> dict[str, Any]:
    properties: dict[str, Any] = {}
    for model in config_list.models:
        for path, field in fields_by_path(model).items():
            section, _, key = path.rpartition(".")
            holder = properties
            if section:
                holder = properties.setdefault(section, {"type": "object", "properties": {}})["properties"]
            holder[key] = _schema(field)
    schema = {"type": "object", "properties": properties}
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}
