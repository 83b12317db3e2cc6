"""What saving or deleting an object involves beyond its own fields. Apps register a subclass for their models."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Generic, TypeVar

from django.core.exceptions import ValidationError

from orchestrator.access.caller import Caller
from orchestrator.config.models import ConfigModel

M = TypeVar("M", bound=ConfigModel)


class EditRules(Generic[M]):
    """`orchestrator.editing.saving` calls these methods, inside the transaction of the change."""

    # The keys of `run_time_state`. The API ignores them in a request, so that its own answer can be sent back.
    run_time_fields: ClassVar[tuple[str, ...]] = ()

    def check_caller(self, subject: M, caller: Caller) -> None:
        """Raises ValidationError if the change needs more than the editor role."""
        if caller.is_administrator or not subject.administrators_only:
            return
        before = subject.stored() or type(subject)()
        for name in subject.administrators_only:
            if getattr(subject, name) != getattr(before, name):
                raise ValidationError({name: "Only an administrator may set this."})

    def before_save(self, subject: M, caller: Caller) -> None:
        """Sets the fields that depend on who saves the object."""

    def on_saved(self, subject: M, caller: Caller) -> None:
        """Called after a change, once the object and its many-to-many values are stored."""

    def why_undeletable(self, subject: M, caller: Caller) -> str:
        """The end of the sentence "It cannot be deleted, since ...". Empty if it can be deleted."""
        return ""

    def before_delete(self, subject: M, caller: Caller) -> None:
        """Ends the work that must not outlive the object."""

    def run_time_state(self, subjects: Sequence[M]) -> Sequence[Mapping[str, object]]:
        """What the API shows of each object beside its configuration, such as its status."""
        return [{} for _ in subjects]


_by_model: dict[type, EditRules[Any]] = {ConfigModel: EditRules()}


def register_rules(model: type[M], rules: EditRules[M]) -> None:
    """The rules also apply to the model's subclasses."""
    _by_model[model] = rules


def rules_for(model: type[M]) -> EditRules[M]:
    return next(_by_model[base] for base in model.__mro__ if base in _by_model)
