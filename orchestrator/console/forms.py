"""The form of a configured object. The model does the judging, as it does for files and the API."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django import forms
from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from unfold.widgets import UnfoldAdminSelectWidget

from orchestrator.access.caller import Caller
from orchestrator.config.fields import DateTimeField
from orchestrator.console.widgets import SecretInput
from orchestrator.editing import saving


@dataclass(frozen=True)
class Chooser:
    """A dropdown that shows only the fields that go with its choice. The others are cleared."""

    name: str
    label: str
    options: dict[str, tuple[str, tuple[str, ...]]]  # value: (label, fields)
    current: Callable[[Any], str]
    also_hides: tuple[str, ...] = ()  # where its choice does not name them
    help_text: str = ""

    def hidden_by(self, choice: str) -> set[str]:
        shown = self.options.get(choice, ("", ()))[1]
        return {name for _, names in self.options.values() for name in names}.union(self.also_hides) - set(shown)

    def form_field(self) -> forms.ChoiceField:
        hidden = json.dumps({choice: sorted(self.hidden_by(choice)) for choice in self.options})
        choices = [(choice, label) for choice, (label, _) in self.options.items()]
        return forms.ChoiceField(
            label=self.label,
            help_text=self.help_text,
            choices=choices,
            widget=UnfoldAdminSelectWidget({"data-hides": hidden}),
        )


class ConfigForm(forms.ModelForm[Any]):
    caller: Caller
    choosers: tuple[Chooser, ...] = ()

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        subject = self.instance
        self.edit = saving.Edit(subject, self.caller)
        for chooser in self.choosers:
            self.initial.setdefault(chooser.name, chooser.current(subject) or next(iter(chooser.options)))
        for name, field in self.fields.items():
            if isinstance(field, SecretInput) and not subject.reveals(name) and self.initial.pop(name, None):
                field.required, field.widget.attrs["placeholder"] = (False, "Stored. Leave it empty to keep it.")
            elif isinstance(getattr(field, "model_field", None), DateTimeField) and self.initial.get(name):
                self.initial[name] = _as_typed(self.initial[name], subject.zone)
            elif isinstance(field, forms.ModelMultipleChoiceField) and not subject._state.adding:
                # Saving must not drop a link only because the editor cannot see its other end.
                linked = getattr(subject, name).all()
                field.queryset |= linked.model._default_manager.filter(pk__in=linked)

    def clean(self) -> dict[str, Any]:
        values = self.cleaned_data
        for name, field in self.fields.items():
            if isinstance(field, SecretInput) and values.get(name) == "":
                values[name] = getattr(self.instance, name)
            elif isinstance(field, SecretInput):
                self.instance.secrets_given.add(name)
        hidden: set[str] = set()
        for chooser in (chooser for chooser in self.choosers if chooser.name not in hidden):
            hidden |= chooser.hidden_by(values.get(chooser.name, ""))
            for name in hidden & self.fields.keys():
                self.errors.pop(name, None)
                model_field = self.instance._meta.get_field(name)
                values[name] = [] if model_field.many_to_many else model_field.get_default()
        self.instance.pending_links.update(
            {f.name: list(values[f.name]) for f in self.instance._meta.many_to_many if f.name in values}
        )
        super().clean()
        return values

    def _post_clean(self) -> None:
        if self.errors:  # The model would go on to judge a combination of fields that are wrong.
            return
        super()._post_clean()  # type: ignore[misc]
        try:
            if not self.errors:
                self.edit.validate()
            saving.check_still_usable(self.instance)
        except ValidationError as error:
            self._update_errors(error)

    def _update_errors(self, errors: ValidationError) -> None:
        found: dict[str, list[ValidationError]] = {}
        for name, messages in errors.update_error_dict({}).items():
            found.setdefault(name if name in self.fields else NON_FIELD_ERRORS, []).extend(messages)
        super()._update_errors(ValidationError(found))  # type: ignore[misc]


def _as_typed(moment: Any, zone: Any) -> str:
    local = moment.astimezone(zone)
    # In the second pass of a repeated hour, only the offset tells the two apart.
    return str((local if local.fold else local.replace(tzinfo=None)).isoformat(" "))
