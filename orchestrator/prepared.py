"""Queries whose SQL is built once. The ORM builds it anew each time, which is most of the cost of a small request.

Only for the paths that `benchmarks/` measures: it rests on the compiler of Django 5.2, which is not a public API.
"""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import lru_cache, wraps
from itertools import count
from typing import Any, Generic, TypeVar, TypeVarTuple, cast

from django.db import DEFAULT_DB_ALIAS, connection, connections, models
from django.db.models.query import get_related_populators

M = TypeVar("M", bound=models.Model)
Arguments = TypeVarTuple("Arguments")

FIELDS: dict[type, Any] = {int: models.BigIntegerField(), str: models.TextField(), datetime: models.DateTimeField()}


class Parameter(models.Expression):
    """Stands for an argument while the SQL is built."""

    def __init__(self, position: int, kind: type) -> None:
        self.position = position
        super().__init__(FIELDS[kind])

    def as_sql(self, compiler: Any, connection: Any) -> Any:
        return "%s", [self]


def _shape(argument: Any, values: list[Any]) -> Any:
    """What the SQL may depend on. The rest goes to `values`."""
    if argument is None or isinstance(argument, bool):
        return argument
    if isinstance(argument, tuple):
        return tuple(_shape(part, values) for part in argument)
    values.append(argument)
    return type(argument)


def _stand_in(shape: Any, positions: Iterator[int]) -> Any:
    if isinstance(shape, tuple):
        return tuple(_stand_in(part, positions) for part in shape)
    return Parameter(next(positions), shape) if isinstance(shape, type) else shape


class _Statement(Generic[M]):
    """Does what iterating a queryset does, with all that is the same each time worked out beforehand."""

    def __init__(self, queryset: models.QuerySet[M]) -> None:
        self.model = queryset.model
        self.compiler = compiler = cast(Any, queryset.query.get_compiler(DEFAULT_DB_ALIAS))
        self.sql, self.parameters = compiler.as_sql()
        columns = [column for column, *_ in compiler.select]
        self.converters = compiler.get_converters(columns)
        self.places = compiler.klass_info["select_fields"]
        self.names = [columns[place].target.attname for place in self.places]
        # The stubs are those of a later Django.
        self.related = cast(Any, get_related_populators)(compiler.klass_info, compiler.select, DEFAULT_DB_ALIAS)

    def run(self, values: list[Any]) -> list[M]:
        adapt = connection.ops.adapt_unknown_value
        filled = [adapt(values[each.position]) if isinstance(each, Parameter) else each for each in self.parameters]
        with connection.cursor() as cursor:
            cursor.execute(self.sql, filled)
            return [self._instance(row) for row in self.compiler.apply_converters(cursor.fetchall(), self.converters)]

    def _instance(self, row: list[Any]) -> M:
        instance = self.model.from_db(DEFAULT_DB_ALIAS, self.names, [row[place] for place in self.places])
        for related in self.related:
            related.populate(row, instance)
        for name, place in self.compiler.annotation_col_map.items():
            setattr(instance, name, row[place])
        return instance


def rows(build: Callable[[*Arguments], models.QuerySet[M]]) -> Callable[[*Arguments], list[M]]:
    """Turns a function that returns a queryset of models into one that returns its rows.

    The queryset must depend on the arguments alone, so the time has to be one of them. It may branch on None, a
    boolean or a tuple's length.
    """

    @lru_cache(maxsize=100)
    def statement(shape: Any) -> _Statement[M]:
        return _Statement(build(*_stand_in(shape, count())))

    @wraps(build)
    def run(*arguments: *Arguments) -> list[M]:
        values: list[Any] = []
        return statement(_shape(arguments, values)).run(values)

    return run


def update(row: models.Model, names: Sequence[str]) -> None:
    """As `save(update_fields=names)`, but without signals."""
    table, values = _columns(row, [row._meta.get_field(name) for name in names])
    assignments = ", ".join(f"{column} = %s" for column in values)
    with connection.cursor() as cursor:
        cursor.execute(f"UPDATE {table} SET {assignments} WHERE id = %s", [*values.values(), row.pk])


def insert(row: models.Model) -> None:
    """As `save()` of a new row, but without signals, and the row does not learn its id."""
    table, values = _columns(row, [field for field in row._meta.concrete_fields if not field.primary_key])
    marks = ", ".join(["%s"] * len(values))
    with connection.cursor() as cursor:
        cursor.execute(f"INSERT INTO {table} ({', '.join(values)}) VALUES ({marks})", [*values.values()])


def _columns(row: models.Model, fields: list[Any]) -> tuple[str, dict[str, Any]]:
    database = connections[DEFAULT_DB_ALIAS]  # Each use of `connection` looks it up again.
    quote = database.ops.quote_name
    values = {quote(field.column): field.get_db_prep_save(getattr(row, field.attname), database) for field in fields}
    return quote(row._meta.db_table), values
