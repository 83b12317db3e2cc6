"""Makes the lookups `icontains` and `in` give the same answers on SQLite as on PostgreSQL.

To search a JSON field, use `json_text`.
"""

from collections.abc import Iterable

from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import AutoField, BigAutoField, Field
from django.db.models.lookups import IContains, In
from django.db.models.sql.compiler import SQLCompiler


class UnicodeContains(IContains):
    """LIKE on SQLite ignores the case of only A to Z."""

    def as_sqlite(self, compiler: SQLCompiler, connection: BaseDatabaseWrapper) -> tuple[str, tuple[object, ...]]:
        # LIKE is much faster than a function in Python, so it is used wherever it is right.
        if not isinstance(self.rhs, str) or self.rhs.isascii():
            sql, parameters = self.as_sql(compiler, connection)
            return sql, tuple(parameters)
        column, parameters = self.process_lhs(compiler, connection)
        return f"contains_folded({column}, %s)", (*parameters, self.rhs.casefold())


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


def add_search_function(connection: BaseDatabaseWrapper, **_: object) -> None:
    if connection.vendor == "sqlite":
        connection.connection.create_function("contains_folded", 2, _contains_folded, deterministic=True)
