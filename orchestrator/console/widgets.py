"""Form fields that read the same notation as files do, in the theme's look."""

from collections.abc import Mapping
from functools import cache
from typing import Any
from zoneinfo import available_timezones

from django import forms
from django.db import models
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString
from unfold import widgets

from orchestrator.config.fields import NotationField, TimezoneField
from orchestrator.config.paths import AnyField


class TypedInput(forms.CharField):
    def __init__(self, model_field: Any, **kwargs: Any) -> None:
        assert isinstance(model_field, NotationField)
        self.model_field: Any = model_field
        widget: forms.Widget = widgets.UnfoldAdminTextInputWidget()
        if model_field.multiline:
            widget = widgets.UnfoldAdminTextareaWidget({"rows": 4})
        elif isinstance(model_field, TimezoneField):
            widget = SuggestingWidget(zone_names())
        super().__init__(widget=widget, **kwargs)

    def prepare_value(self, value: Any) -> Any:
        return value if isinstance(value, str) else self.model_field.as_text(value)

    def to_python(self, value: Any) -> Any:
        text = super().to_python(value)
        if text or isinstance(self.model_field, models.JSONField):
            return self.model_field.parse(text)
        return "" if self.model_field.empty_strings_allowed else None


class CheckboxesInput(forms.MultipleChoiceField):
    """For a list whose few possible values are known."""

    def __init__(self, choices: Mapping[str, str], **kwargs: Any) -> None:
        super().__init__(
            choices=list(choices.items()), widget=forms.CheckboxSelectMultiple({"class": "ticks"}), **kwargs
        )


class SuggestingWidget(widgets.UnfoldAdminTextInputWidget):
    """Offers values while one types, and takes others too."""

    def __init__(self, suggestions: Mapping[str, str]) -> None:
        super().__init__({"autocomplete": "off"})
        self.suggestions = suggestions

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        box = super().render(name, value, {**(attrs or {}), "list": f"{name}-suggestions"}, renderer)
        options = format_html_join("", '<option value="{}">{}</option>', self.suggestions.items())
        return format_html('{}<datalist id="{}-suggestions">{}</datalist>', box, name, options)


@cache
def zone_names() -> dict[str, str]:
    return dict.fromkeys(sorted(available_timezones()), "")


class SecretInput(forms.CharField):
    """Never shows what is stored. Left empty, it changes nothing."""

    def __init__(self, *, is_masked: bool, **kwargs: Any) -> None:
        widget = widgets.UnfoldAdminPasswordWidget if is_masked else widgets.UnfoldAdminTextInputWidget
        super().__init__(widget=widget({"autocomplete": "new-password"}), strip=not is_masked, **kwargs)


class TextInput(forms.CharField):
    """Browsers send line breaks as CRLF, which would count as a change to text from a file."""

    def to_python(self, value: Any) -> str:
        return str(super().to_python(value)).replace("\r\n", "\n")


def options_of(field: AnyField) -> dict[str, Any]:
    label = str(field.verbose_name)
    initial = field.get_default() if field.has_default() else None
    return {
        "label": label[0].upper() + label[1:],
        "help_text": field.help_text,
        "required": not field.blank,
        "initial": initial,
    }


def apply_theme(form: forms.BaseForm) -> None:
    """Gives a plain form the theme's widgets."""
    themed: dict[type, Any] = {
        forms.TextInput: widgets.UnfoldAdminTextInputWidget,
        forms.NumberInput: widgets.UnfoldAdminIntegerFieldWidget,
        forms.Textarea: widgets.UnfoldAdminTextareaWidget,
        forms.Select: widgets.UnfoldAdminSelectWidget,
        forms.CheckboxInput: widgets.UnfoldBooleanSwitchWidget,
        forms.ClearableFileInput: widgets.UnfoldAdminFileFieldWidget,
    }
    for field in form.fields.values():
        if replacement := themed.get(type(field.widget)):
            plain, field.widget = field.widget, replacement(field.widget.attrs)
            field.widget.is_required = plain.is_required
            if hasattr(plain, "choices"):
                field.widget.choices = plain.choices
