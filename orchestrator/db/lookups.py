"""Makes the lookups `icontains`, `iexact` and `in` give the same answers on SQLite as on PostgreSQL."""

import json
import re
from collections.abc import Iterable

from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import AutoField, BigAutoField, Field, JSONField, Lookup
from django.db.models.fields.json import KeyTransform
from django.db.models.lookups import IExact, In
from django.db.models.sql.compiler import SQLCompiler

# JSON is stored with escapes such as \u00e6 for these letters.
_JSON_ESCAPES = re.compile(r"(?:\\u[0-9a-fA-F]{4})+")


class UnicodeLookup(Lookup[object]):
    """LIKE on SQLite ignores the case of only A to Z."""

    sqlite_function: str

    def as_sqlite(self, compiler: SQLCompiler, connection: BaseDatabaseWrapper) -> tuple[str, tuple[object, ...]]:
        # LIKE is much faster than a function in Python, so it is used wherever it is right.
        if not isinstance(self.rhs, str) or self.rhs.isascii():
            sql, parameters = self.as_sql(compiler, connection)
            return sql, tuple(parameters)
        column, parameters = self.process_lhs(compiler, connection)
        return f"{self.sqlite_function}({column}, %s)", (*parameters, self.rhs.casefold())


class UnicodeContains(UnicodeLookup):
    sqlite_function = "contains_folded"


class UnicodeExact(UnicodeLookup, IExact):
    sqlite_function = "equals_folded"


def _equals_folded(value: object, folded_text: str) -> bool | None:
    return None if value is None else str(value).casefold() == folded_text


def _contains_folded(value: object, folded_text: str) -> bool | None:
    if value is None:
        return None
    text = _JSON_ESCAPES.sub(lambda escapes: json.loads(f'"{escapes[0]}"'), str(value))
    return folded_text in text.casefold()


class IdIn(In):
    """SQLite raises OverflowError for a number that no id can be. A form may send any number."""

    def get_prep_lookup(self) -> Iterable[object]:
        ids = super().get_prep_lookup()
        if not isinstance(ids, list):
            return ids  # It is a subquery.
        return [value for value in ids if not isinstance(value, int) or abs(value) <= BigAutoField.MAX_BIGINT]


def register() -> None:
    AutoField.register_lookup(IdIn)
    BigAutoField.register_lookup(IdIn)
    Field.register_lookup(UnicodeExact)
    for owner in (JSONField, KeyTransform, Field):
        lookup = owner.get_class_lookups()["icontains"]
        owner.register_lookup(type(lookup.__name__, (UnicodeContains, lookup), {}))


def add_search_function(connection: BaseDatabaseWrapper, **_: object) -> None:
    if connection.vendor == "sqlite":
        connection.connection.create_function("contains_folded", 2, _contains_folded, deterministic=True)
        connection.connection.create_function("equals_folded", 2, _equals_folded, deterministic=True)
