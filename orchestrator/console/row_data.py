"""Passes the data that `prepare_rows` loads to the methods that show it."""

from collections.abc import Mapping
from contextvars import ContextVar
from typing import Generic, TypeVar

from django.db.models import Model

Value = TypeVar("Value")


class RowData(Generic[Value]):
    """One value for each row of the page that is being rendered.

    Django passes only the row to a column's method, and all threads share one model admin.
    So the values are kept in a context variable, of which each thread has its own copy.
    """

    def __init__(self) -> None:
        self._values_by_id: ContextVar[Mapping[int, Value]] = ContextVar("row_data")

    def set(self, values_by_id: Mapping[int, Value]) -> None:
        """Replaces the values of the previous page."""
        self._values_by_id.set(values_by_id)

    def __getitem__(self, row: Model) -> Value:
        return self._values_by_id.get()[row.pk]
