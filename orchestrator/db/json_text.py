"""A lookup that searches the text of a JSON field. Importing this module registers it."""

import json
import re

from django.db import models
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models.functions import Cast
from django.db.models.lookups import IContains, IRegex
from django.db.models.sql.compiler import SQLCompiler


@models.JSONField.register_lookup
class HasText(models.Lookup):
    """Like `icontains`. SQLite stores JSON with letters such as æ escaped, so `icontains` would not find them."""

    lookup_name = "has_text"
    prepare_rhs = False

    def as_sql(self, compiler: SQLCompiler, connection: BaseDatabaseWrapper) -> tuple[str, tuple[str | int, ...]]:
        stored_text = Cast(self.lhs, models.TextField())
        if self.rhs.isascii():
            sql, params = compiler.compile(IContains(stored_text, _escape(self.rhs)))
        else:
            sql, params = compiler.compile(IRegex(stored_text, "".join(map(_any_spelling, self.rhs))))
        return sql, tuple(params)


def _escape(text: str) -> str:
    return json.dumps(text)[1:-1]


def _any_spelling(character: str) -> str:
    cases = {character, character.lower(), character.upper()}
    spellings = sorted(cases | set(map(_escape, cases)))
    return f"(?:{'|'.join(map(re.escape, spellings))})"


def search_field(name: str) -> str:
    """Returns the entry of a model admin's `search_fields` for a JSON field."""
    return f"{name}__{HasText.lookup_name}"
