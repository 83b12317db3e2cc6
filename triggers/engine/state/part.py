"""The base of the rows that store a trigger's run-time state."""

from django.db import models


class StatePart(models.Model):
    """One part of a trigger's state. It is a row of its own, so that saving a stale form cannot undo it.

    Only a part's own module assigns its fields. Other code calls its methods, inside `state.locked`.
    """

    class Meta:
        abstract = True

    def __init__(self, *args: object, **kwargs: object) -> None:
        super().__init__(*args, **kwargs)
        self.mark_saved()

    @property
    def has_changed(self) -> bool:
        return self._values() != self._saved_values

    def mark_saved(self) -> None:
        self._saved_values = self._values()

    def _values(self) -> list[object]:
        # Reading a deferred field as an attribute would load it, and so create another instance.
        return [vars(self).get(field.attname) for field in self._meta.fields]
