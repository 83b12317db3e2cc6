"""The pages of a configured list, made from its model."""

from textwrap import dedent
from typing import Any

from django import forms
from django.db import models
from django.http import HttpRequest
from django.shortcuts import redirect
from django.utils.text import capfirst
from unfold import widgets

from orchestrator.access.caller import caller_of
from orchestrator.access.models import Role
from orchestrator.config import documents, values
from orchestrator.config.fields import DateTimeField, NotationField
from orchestrator.config.models import ConfigModel
from orchestrator.config.paths import AnyField, fields_by_path
from orchestrator.console.actions import Action
from orchestrator.console.forms import Chooser, ConfigForm
from orchestrator.console.scoped import Panel, ScopedAdmin
from orchestrator.console.widgets import CheckboxesInput, SecretInput, TextInput, TypedInput, options_of
from orchestrator.editing import saving
from orchestrator.editing.entries import flat_entry
from orchestrator.times.notation import format_datetime
from orchestrator.vault.fields import SecretField


def _lost_by_deleting(subject: ConfigModel) -> str:
    waiting, active = subject.waiting_work(), subject.active_work()
    return " ".join(filter(None, [waiting and f"This drops {waiting}.", active and f"It has {active}."]))


def _in_words(subject: ConfigModel, field: AnyField, written: Any) -> Any:
    if isinstance(field, DateTimeField):
        return format_datetime(getattr(subject, field.name), subject.zone)
    if isinstance(field, NotationField):
        return field.as_text(getattr(subject, field.name))
    if field.choices or isinstance(written, bool):
        return dict(field.flatchoices or [(True, "Yes"), (False, "No")]).get(written, written)
    return (
        ", ".join(written)
        if field.many_to_many
        else documents.dump(written)
        if isinstance(written, dict | list)
        else written
    )


class YamlInput(TextInput):
    """For the few fields that hold free-form data."""

    def __init__(self, model_field: AnyField, **kwargs: Any) -> None:
        self.model_field = model_field
        super().__init__(
            widget=widgets.UnfoldAdminTextareaWidget({"rows": 6, "spellcheck": "false"}), strip=False, **kwargs
        )

    def prepare_value(self, value: Any) -> Any:
        return value if isinstance(value, str) else dedent(documents.dump(value)) if value else ""

    def to_python(self, value: Any) -> Any:
        text = super().to_python(value)
        return values.read(self.model_field, text if text.strip() else "")


class ConfigAdmin(ScopedAdmin):
    model: type[ConfigModel]
    form = ConfigForm
    search_fields = ["name", "description"]
    ordering = ["name"]
    list_display: Any = ["name", "description", "folder"]
    warn_unsaved_form = True
    # Fields that are named nowhere go to the end of the first tab, so a new field needs no line here.
    tabs: dict[str, tuple[str, ...]] = {"": ("name",)}
    choosers: tuple[Chooser, ...] = ()
    left_out: tuple[str, ...] = ()  # of the form, because a chooser stands for them
    checkboxes: dict[
        str, dict[str, str]
    ] = {}  # lists that are shown as checkboxes, each with its values and their labels

    def has_add_permission(self, request: HttpRequest) -> bool:
        return self.allows(request, Role.EDITOR)

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self.allows(request, Role.EDITOR, obj)

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        tabs = {title: list(names) for title, names in self.tabs.items()}
        placed = {*self.left_out, *(name for names in tabs.values() for name in names)}
        unplaced = [field.name for field in fields_by_path(self.model).values() if field.name not in placed]
        next(iter(tabs.values())).extend(
            sorted(unplaced, key=lambda name: name in {"description", "folder", "shared_with"})
        )
        return [
            (title or None, {"fields": names, "classes": ["tab"] if title else []}) for title, names in tabs.items()
        ]

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        declared = {chooser.name: chooser.form_field() for chooser in self.choosers}
        attributes = {"caller": caller_of(request), "choosers": self.choosers, **declared}
        return super().get_form(request, obj, change, **kwargs | {"form": type("Form", (self.form,), attributes)})

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        options = options_of(db_field)
        if db_field.name in self.checkboxes:
            return CheckboxesInput(self.checkboxes[db_field.name], **options | {"help_text": ""})
        if isinstance(db_field, NotationField):
            return TypedInput(db_field, **options)
        if isinstance(db_field, SecretField):
            return SecretInput(is_masked=db_field.is_masked, **options)
        if isinstance(db_field, models.JSONField):
            return YamlInput(db_field, **options)
        if isinstance(db_field, models.TextField):
            return TextInput(widget=widgets.UnfoldAdminTextareaWidget({"rows": 2}), strip=False, **options)
        if db_field.choices and db_field.blank:
            choices = db_field.get_choices(blank_choice=[("", "(not set)")])
            return super().formfield_for_dbfield(db_field, request, choices=choices, **kwargs)
        if not db_field.is_relation:
            return super().formfield_for_dbfield(db_field, request, **kwargs)
        role = Role.EDITOR if db_field.name == "folder" else Role.VIEWER
        rows = caller_of(request).restrict(db_field.related_model._default_manager.order_by("name"), role)
        if db_field.many_to_many:
            return forms.ModelMultipleChoiceField(rows, widget=widgets.UnfoldAdminSelect2MultipleWidget, **options)
        empty = "(none)" if db_field.blank else "(choose)"
        return forms.ModelChoiceField(rows, empty_label=empty, widget=widgets.UnfoldAdminSelectWidget, **options)

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        form.edit.save(even_if_unchanged=True)

    def response_add(self, request: HttpRequest, obj: Any, post_url_continue: Any = None) -> Any:
        """To its own page, which has what comes next: Test, Run, a robot's token."""
        response = super().response_add(request, obj, post_url_continue)
        return redirect(obj) if "_save" in request.POST else response

    def response_change(self, request: HttpRequest, obj: Any) -> Any:
        response = super().response_change(request, obj)
        return (
            response
            if "_addanother" in request.POST
            else redirect(obj.get_absolute_url() + "?edit" * ("_continue" in request.POST))
        )

    def overview(self, request: HttpRequest, subject: Any) -> dict[str, Any]:
        context, fields = super().overview(request, subject), fields_by_path(self.model)
        is_ours = self.allows(request, Role.VIEWER, subject)  # and not only shared with the viewer
        settings = [
            (capfirst(field.verbose_name), _in_words(subject, field, value))
            for path, value in flat_entry(subject).items()
            for field in [fields[path]]
            if value not in values.EMPTY and getattr(subject, field.attname) != field.get_default() and path != "name"
            if is_ours or not field.is_relation
        ]
        if settings:
            context["panels"].append(Panel("Settings", "console/facts.html", {"facts": settings}))
        return context

    @Action(
        "Delete",
        "delete",
        "deleted",
        Role.EDITOR,
        explanation="This cannot be undone. Past jobs and history stay.",
        note=_lost_by_deleting,
        is_dangerous=True,
        removes=True,
    )
    def delete(self, request: HttpRequest, subject: ConfigModel) -> None:
        saving.delete(subject, caller_of(request))
