"""Merges a posted form with what others have saved since it was opened.

The form carries a digest of each value that it showed. A field that the user has left alone gets the value that is
stored now. A field that both have changed is a conflict, and the user sees the form again.
"""

import json
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field

from django import forms
from django.core import signing
from django.core.exceptions import BadRequest
from django.db.models import Model
from django.http import QueryDict
from django.utils.crypto import salted_hmac
from django.utils.text import Truncator

from orchestrator.console.widgets import SecretInput

INITIAL_VALUES = "initial_values"  # The name of the hidden input.
DIGEST_LENGTH = 16
MAX_QUOTED_LENGTH = 300

FormSet = forms.BaseModelFormSet[Model, forms.ModelForm[Model]]


@dataclass
class StoredForms:
    """The unbound forms of an object as it is stored now: its own, and those of its inline rows."""

    form: forms.BaseForm
    formsets: Sequence[FormSet]

    def fields(self) -> dict[str, forms.BoundField]:
        """A row's fields are named by its id, because its position changes when another row is deleted."""
        fields = {bound.name: bound for bound in self.form if not bound.field.disabled}
        for formset in self.formsets:
            for row in formset.initial_forms:
                for bound in row.visible_fields():
                    fields[f"{formset.prefix}-{row.instance.pk}-{bound.name}"] = bound
        return fields

    def sign(self) -> str:
        """Returns the value of the hidden input."""
        salt = secrets.token_hex(8)
        digests = {name: _digest(salt, _stored_texts(bound)) for name, bound in self.fields().items()}
        return signing.dumps([salt, digests], salt=INITIAL_VALUES, compress=True)


@dataclass
class Merge:
    """`data` must be mutable. `run` puts the others' changes into it, and fills in the other attributes."""

    stored: StoredForms
    data: QueryDict
    conflicts: list[str] = field(default_factory=list)
    changed_by_user: set[str] = field(default_factory=set)
    changed_by_others: list[forms.BoundField] = field(default_factory=list)  # Only those that are no conflict.

    def run(self) -> None:
        try:
            self._salt, self._digests = signing.loads(str(self.data[INITIAL_VALUES]), salt=INITIAL_VALUES)
        except signing.BadSignature:
            raise BadRequest("The form's initial values are damaged.") from None
        for bound in self.stored.form:
            self._merge_field(bound.name, bound, bound.html_name, str(bound.label))
        for formset in self.stored.formsets:
            self._merge_rows(formset)

    @property
    def has_new_secret(self) -> bool:
        return any(isinstance(self.stored.form.fields.get(name), SecretInput) for name in self.changed_by_user)

    def ask_to_review(self, reason: str) -> None:
        """Shows the form again if others have changed anything, although there is no conflict."""
        for bound in self.changed_by_others:
            self.conflicts.append(f"{_describe_change(str(bound.label), bound)} {reason} Check it, and save again.")

    def ask_for_secrets_again(self) -> None:
        """A form that is shown again has empty password fields, and saving those would keep the old secrets."""
        for bound in self.stored.form:
            if bound.name in self.changed_by_user and isinstance(bound.field.widget, forms.PasswordInput):
                self.conflicts.append(f"{bound.label}: enter it again. What you typed has not been saved.")

    def _merge_rows(self, formset: FormSet) -> None:
        rows = {str(row.instance.pk): row for row in formset.initial_forms}
        position = 0
        while row_id := self.data.get(f"{formset.prefix}-{position}-id"):
            posted_prefix = f"{formset.prefix}-{position}"
            row = rows.get(str(row_id))
            position += 1
            if row is None:
                self._drop_row(formset, f"{formset.prefix}-{row_id}", posted_prefix)
                continue
            for bound in row.visible_fields():
                name = f"{formset.prefix}-{row_id}-{bound.name}"
                self._merge_field(name, bound, f"{posted_prefix}-{bound.name}", f"{bound.label} in row {position}")

    def _drop_row(self, formset: FormSet, name_prefix: str, posted_prefix: str) -> None:
        """Someone else has deleted the row. A formset ignores such a row only if it is marked for deletion."""
        is_changed = False
        for bound in formset.empty_form.visible_fields():
            shown = self._digests.get(f"{name_prefix}-{bound.name}")
            posted = self._posted_texts(bound, f"{posted_prefix}-{bound.name}")
            if shown and shown != _digest(self._salt, posted):
                is_changed = True
        if is_changed and not self.data.get(f"{posted_prefix}-DELETE"):
            self.conflicts.append("Someone else has deleted a row that you have changed. Add it again if it is needed.")
        self.data[f"{posted_prefix}-DELETE"] = "on"

    def _merge_field(self, name: str, bound: forms.BoundField, html_name: str, label: str) -> None:
        shown = self._digests.get(name)
        if shown is None:
            return
        stored = _stored_texts(bound)
        posted = self._posted_texts(bound, html_name)
        # A stored secret is shown as an empty field.
        is_changed_by_user = bool(posted) if _is_hidden_secret(bound) else _digest(self._salt, posted) != shown
        if is_changed_by_user:
            self.changed_by_user.add(name)

        if _digest(self._salt, stored) == shown or stored == posted:
            return
        if is_changed_by_user:
            self.conflicts.append(
                f"{_describe_change(label, bound)} You have changed it too. To replace theirs with yours, save again."
            )
            return
        self.changed_by_others.append(bound)
        if not _is_hidden_secret(bound):
            self.data.setlist(html_name, _as_posted(bound, stored))
            # A widget that has several inputs may not read the value from that one name.
            if self._posted_texts(bound, html_name) != stored:
                self.conflicts.append(f"{_describe_change(label, bound)} This form has the old value. Open it again.")

    def _posted_texts(self, bound: forms.BoundField, html_name: str) -> list[str]:
        return _texts(bound, bound.field.widget.value_from_datadict(self.data, {}, html_name))


def _is_hidden_secret(bound: forms.BoundField) -> bool:
    return isinstance(bound.field, SecretInput) and not bound.value()


def _stored_texts(bound: forms.BoundField) -> list[str]:
    if _is_hidden_secret(bound):
        return _texts(bound, getattr(vars(bound.form)["instance"], bound.name, ""))
    return _texts(bound, bound.value())


def _texts(bound: forms.BoundField, value: object) -> list[str]:
    """Gives the same result for a value that a form shows, and for what a browser posts for it."""
    if isinstance(bound.field.widget, forms.CheckboxInput):
        return ["on"] if value else []
    values = value if isinstance(value, list | tuple) else [value]
    texts = [str(item).replace("\r\n", "\n").replace("\r", "\n") for item in values if item not in (None, "")]
    return sorted(texts) if isinstance(bound.field, forms.ChoiceField) else texts


def _as_posted(bound: forms.BoundField, texts: list[str]) -> list[str]:
    """A browser posts an empty text field, but nothing for a checkbox or a multiple choice that is not set."""
    if texts or isinstance(
        bound.field, forms.BooleanField | forms.MultipleChoiceField | forms.ModelMultipleChoiceField
    ):
        return texts
    return [""]


def _digest(salt: str, texts: list[str]) -> str:
    return salted_hmac(salt, json.dumps(texts), algorithm="sha256").hexdigest()[:DIGEST_LENGTH]


def _describe_change(label: str, bound: forms.BoundField) -> str:
    start = f"{label}: since you opened this form, someone else has"
    if _is_hidden_secret(bound):
        return f"{start} changed this secret."
    texts = _stored_texts(bound)
    if isinstance(bound.field.widget, forms.CheckboxInput):
        return f"{start} turned it {'on' if texts else 'off'}."
    if not texts:
        return f"{start} emptied it."
    if isinstance(bound.field, forms.ChoiceField):
        labels = {str(value): str(choice_label) for value, choice_label in bound.field.widget.choices}
        texts = [labels.get(text, "(hidden)") for text in texts]
    return f'{start} changed it to "{Truncator(", ".join(texts)).chars(MAX_QUOTED_LENGTH)}".'
