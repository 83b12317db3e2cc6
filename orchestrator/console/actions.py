"""One definition gives a button on an object's page and an action on a list's selection."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, TypeVar

from django import forms
from django.contrib import messages
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import redirect
from django.utils.http import url_has_allowed_host_and_scheme

from orchestrator.access.caller import Caller, caller_of
from orchestrator.access.models import Role
from orchestrator.console.display import page
from orchestrator.console.widgets import apply_theme
from orchestrator.tables.reading import MAX_BYTES
from orchestrator.text.words import error_messages, pluralize

F = TypeVar("F", bound=Callable[..., Any])
MAX_LISTED = 20


class ActionForm(forms.Form):
    def __init__(self, *args: Any, caller: Caller, subjects: Sequence[Any] = (), **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.caller, self.subjects = caller, subjects
        self.prepare()
        apply_theme(self)

    def prepare(self) -> None:
        """Fits the fields to the caller and the subjects."""


class SpreadsheetForm(ActionForm):
    file = forms.FileField(help_text="A CSV or XLSX file.")
    encoding = forms.CharField(
        required=False, help_text="Only for a CSV file in a code page that is not Western: windows-1250."
    )

    def clean_file(self) -> tuple[str, bytes]:
        """One byte past the limit is enough for the reader to refuse it."""
        return self.cleaned_data["file"].name, self.cleaned_data["file"].read(MAX_BYTES + 1)


@dataclass(frozen=True)
class Action:
    """Its method gets the request, the object and the form's values. It returns a message or a response."""

    label: str
    icon: str
    done: str  # "3 triggers enabled."
    role: Role = Role.OPERATOR
    when: Callable[[Any], object] = bool
    form: type[ActionForm] | None = None
    explanation: str = ""  # asks first
    note: Callable[[Any], str] | None = None  # asks first, if any of the objects has one
    is_main: bool = False  # its button comes first, and stands out
    is_bulk: bool = True
    is_atomic: bool = True  # not if it calls out over the network
    is_dangerous: bool = False
    removes: bool = False  # so there is no page to go back to

    do_not_call_in_templates = True  # A template would call it, as it does any callable, and show nothing.

    def __call__(self, method: F) -> F:
        vars(method)["operation"] = self
        return method


def perform(request: HttpRequest, method: Any, subjects: list[Any], *, url: str, back: str) -> HttpResponseBase:
    operation: Action = method.operation
    given = request.POST.get("next") or request.GET.get("next", "")
    home, back = back, given if url_has_allowed_host_and_scheme(given, allowed_hosts=None) else back
    if not (subjects := [subject for subject in subjects if operation.when(subject)]):
        messages.warning(request, f"{operation.label} does not apply to this now, or your role does not allow it.")
        return redirect(back)
    notes = [(subject, operation.note(subject) if operation.note else "") for subject in subjects]
    is_confirmed = request.method == "POST" and "confirmed" in request.POST
    data = (request.POST, request.FILES) if is_confirmed else ()
    form = (operation.form or ActionForm)(*data, caller=caller_of(request), subjects=subjects)
    must_ask = request.method != "POST" or form.fields or operation.explanation or any(note for _, note in notes)
    if form.is_valid() if is_confirmed else not must_ask:
        try:
            with transaction.atomic() if operation.is_atomic else nullcontext():
                results = [method(request, subject, **getattr(form, "cleaned_data", {})) for subject in subjects]
        except (ValidationError, PermissionDenied) as error:
            if not form.fields:
                messages.error(
                    request, " ".join(error_messages(error)) if isinstance(error, ValidationError) else str(error)
                )
                return redirect(back)
            show_on(form, error)
        else:
            return _report(request, operation, subjects, results, home if operation.removes else back)
    notes.sort(key=lambda pair: not pair[1])
    context = {"operation": operation, "form": form, "url": url, "back": back, "ids": [each.pk for each in subjects]}
    title = f"{operation.label}: {subjects[0] if len(subjects) == 1 else _amount(subjects)}"
    vars(request)["heading"] = title  # A list that leads here has set its own.
    return page(request, "console/operation.html", title, notes=notes[:MAX_LISTED], more=notes[MAX_LISTED:], **context)


def show_on(form: forms.BaseForm, error: Exception) -> None:
    if not isinstance(error, ValidationError):
        error = ValidationError(str(error))
    for name, found in error.update_error_dict({}).items():
        form.add_error(name if name in form.fields else None, found)


def _amount(subjects: list[Any]) -> str:
    meta = subjects[0]._meta
    return pluralize(1, meta.verbose_name) if len(subjects) == 1 else f"{len(subjects):,} {meta.verbose_name_plural}"


def _report(
    request: HttpRequest, operation: Action, subjects: list[Any], results: list[Any], back: str
) -> HttpResponseBase:
    only = results[0] if len(results) == 1 else None
    if isinstance(only, HttpResponseBase):
        return only
    messages.success(request, only or f"{_amount(subjects)} {operation.done}.")
    return redirect(back)
