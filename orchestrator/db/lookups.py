"""Makes the lookups `icontains`, `iexact` and `in` give the same answers on SQLite as on PostgreSQL.

To search a JSON field, use `json_text`.
"""

from collections.abc import Iterable

from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import AutoField, BigAutoField, Field, Lookup
from django.db.models.lookups import IContains, IExact, In
from django.db.models.sql.compiler import SQLCompiler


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


class UnicodeContains(UnicodeLookup, IContains):
    sqlite_function = "contains_folded"


class UnicodeExact(UnicodeLookup, IExact):
    sqlite_function = "equals_folded"


def _equals_folded(value: object, folded_text: str) -> bool | None:
    return None if value is None else str(value).casefold() == folded_text


def _contains_folded(value: object, folded_text: str) -> bool | None:
    if value is None:
        return None
    return folded_text in str(value).casefold()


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
    Field.register_lookup(UnicodeContains)
    Field.register_lookup(UnicodeExact)


def add_search_function(connection: BaseDatabaseWrapper, **_: object) -> None:
    if connection.vendor == "sqlite":
        connection.connection.create_function("contains_folded", 2, _contains_folded, deterministic=True)
        connection.connection.create_function("equals_folded", 2, _equals_folded, deterministic=True)
