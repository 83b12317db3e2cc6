"""For migrations that change only help texts and labels."""

from collections.abc import Sequence

from django.db.migrations import AlterField
from django.db.migrations.operations.base import Operation
from django.db.migrations.state import ProjectState


class RewordFields(Operation):
    """Applies AlterField operations that do not change the database, much faster than Django does.

    Django builds the model classes again after each AlterField, which takes about 40 ms for a trigger.
    Every first start would pay for that. No migration reads a help text, so the classes can stay as they are.
    """

    def __init__(self, changes: Sequence[AlterField]) -> None:
        self.changes = changes

    def state_forwards(self, app_label: str, state: ProjectState) -> None:
        for change in self.changes:
            state.models[app_label, change.model_name.lower()].fields[change.name] = change.field

    def database_forwards(self, *args: object, **kwargs: object) -> None:
        """The database has no help texts."""

    def database_backwards(self, *args: object, **kwargs: object) -> None:
        """The database has no help texts."""
