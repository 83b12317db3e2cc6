"""The base of everything that users configure."""

from collections.abc import Collection, Iterator
from datetime import tzinfo
from functools import cached_property
from typing import Any, ClassVar, Self

from django.core.exceptions import ValidationError
from django.db import models
from django.urls import reverse
from django.utils import timezone

from orchestrator.config.fields import DateTimeField, NameField
from orchestrator.times import notation

DEFAULT_FOLDER_ID = 1


class ConfigModel(models.Model):
    """Each editable field is at once a field of the admin's form, the API, YAML and CSV."""

    name = NameField(unique=True)
    description = models.TextField(blank=True)

    # Fields that are written under a key of their own: `git: {url: ...}` is the field `git_url`.
    sections: ClassVar[dict[str, tuple[str, ...]]] = {}
    # Ways to say one thing, of which only one may be used. A section's name stands for its fields.
    alternatives: ClassVar[tuple[tuple[str, ...], ...]] = ()
    written_as: ClassVar[dict[str, str]] = {}  # where a field cannot have the name that users know it by
    administrators_only: ClassVar[tuple[str, ...]] = ()

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse(f"admin:{self._meta.app_label}_{self._meta.model_name}_change", args=[self.pk])

    @cached_property
    def pending_links(self) -> dict[str, list[Any]]:
        """Many-to-many values about to be saved, which Django would keep from `clean`."""
        return {}

    @cached_property
    def shown_once(self) -> dict[str, str]:
        """Secrets that were made for the user just now, by their path."""
        return {}

    @cached_property
    def secrets_given(self) -> set[str]:
        """The secret fields that this change has a value for, even if it is the stored one."""
        return set()

    def require_secrets_again(self, stored: Self, *secrets: str) -> None:
        """For a change that would send a stored secret somewhere new, which only its owner may do."""
        for name in secrets:
            if getattr(self, name) and getattr(self, name) == getattr(stored, name) and name not in self.secrets_given:
                raise ValidationError({name: "Give it again, since it would now be sent somewhere else."})

    def reveals(self, name: str) -> bool:
        """Whether a secret field holds no secret in this object."""
        return False

    def linked(self, field: str) -> list[Any]:
        if field in self.pending_links:
            return self.pending_links[field]
        return [] if self._state.adding else list(getattr(self, field).all())

    def stored(self) -> Self | None:
        return None if self._state.adding else type(self)._base_manager.filter(pk=self.pk).first()

    @property
    def zone(self) -> tzinfo:
        return timezone.get_current_timezone()

    @classmethod
    def fields_of(cls, choice: str) -> tuple[str, ...]:
        return cls.sections.get(choice, (choice,))

    def has(self, choice: str) -> bool:
        many = {field.name for field in self._meta.many_to_many}
        return any(
            self.linked(name) if name in many else self.serializable_value(name) for name in self.fields_of(choice)
        )

    def superseded_by(self, given: Collection[str]) -> Iterator[str]:
        """Fields that go back to their default when a file sets `given`, though it leaves them out."""
        for choices in self.alternatives:
            chosen = [c for c in choices if self.has(c) and any(name in given for name in self.fields_of(c))]
            if chosen:
                yield from (name for c in choices if c not in chosen for name in self.fields_of(c))

    def clean_fields(self, exclude: Collection[str] | None = None) -> None:
        for field in self._meta.fields:
            if isinstance(field, DateTimeField) and (moment := getattr(self, field.name)):
                setattr(self, field.name, notation.in_zone(moment, self.zone))
        super().clean_fields(exclude)

    def clean(self) -> None:
        for choices in self.alternatives:
            if len(chosen := [choice for choice in choices if self.has(choice)]) > 1:
                raise ValidationError({self.fields_of(chosen[1])[0]: f"Give only one of {' and '.join(chosen)}."})

    def specific(self) -> Self:
        """The same object as an instance of its own kind, where its list has several."""
        return self

    @property
    def is_built_in(self) -> bool:
        """Made by the server itself, so that `--prune` leaves it."""
        return False

    def active_work(self) -> str:
        """Work under way that would outlive it, such as "2 active jobs"."""
        return ""

    def waiting_work(self) -> str:
        """Work that would be dropped with it, such as "3 waiting events"."""
        return ""


class InFolder(ConfigModel):
    folder = models.ForeignKey(
        "orchestrator.Folder",
        models.PROTECT,
        default=DEFAULT_FOLDER_ID,
        related_name="+",
        help_text="The access folder: its members may see and change this.",
    )

    # Whether what it refers to cannot be deleted or moved away. A record of the past says no.
    protects_references: ClassVar[bool] = True

    class Meta:
        abstract = True

    def usable_from(self, folder_id: int) -> bool:
        return folder_id == self.folder_id

    def clean(self) -> None:
        super().clean()
        for name, target in self._references():
            if not target.usable_from(self.folder_id):
                kind = target._meta.verbose_name
                raise ValidationError({name: f"The {kind} {target.name!r} belongs to another folder."})

    def _references(self) -> Iterator[tuple[str, "InFolder"]]:
        for field in (*self._meta.fields, *self._meta.many_to_many):
            model = field.related_model
            if field.editable and not field.auto_created and isinstance(model, type) and issubclass(model, InFolder):
                targets = self.linked(field.name) if field.many_to_many else [getattr(self, field.name, None)]
                yield from ((field.name, target) for target in targets if target)


class Shareable(InFolder):
    shared_with = models.ManyToManyField(
        "orchestrator.Folder", blank=True, related_name="+", help_text="Other folders that may use it."
    )

    class Meta:
        abstract = True

    def usable_from(self, folder_id: int) -> bool:
        return folder_id == self.folder_id or folder_id in {folder.pk for folder in self.linked("shared_with")}


class NamedPerFolder(InFolder):
    name = NameField()

    class Meta:
        abstract = True
        constraints = [
            models.UniqueConstraint(
                fields=["folder", "name"],
                name="%(class)s_name_is_unique_in_folder",
                violation_error_message="The folder already has one with this name.",
            )
        ]
