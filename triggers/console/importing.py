"""The import page. It first shows what a file would change, and then makes all the changes or none."""

from typing import TypedDict

from django.contrib import messages
from django.core.exceptions import PermissionDenied, ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.text import capfirst

from orchestrator.access.caller import caller_of
from orchestrator.access.models import Role
from orchestrator.console import display
from orchestrator.console.actions import SpreadsheetForm
from orchestrator.db.blobs import Blob
from orchestrator.editing import files
from orchestrator.editing.apply import Applier
from orchestrator.editing.saving import Change
from orchestrator.text.words import error_messages, pluralize
from orchestrator.vault.keys import vault
from triggers.engine.models import Trigger

MAX_LISTED_CHANGES = 500
MAX_SHOWN_WARNINGS = 20
SESSION_KEY = "import"


class PendingImport(TypedDict):
    """The session has this from the preview until the user confirms."""

    blob: int  # The id of the blob that has the file's encrypted content.
    name: str
    encoding: str


class ImportForm(SpreadsheetForm[Trigger]):
    def prepare(self) -> None:
        self.fields["file"].help_text = (
            "A CSV or XLSX file with triggers, or a YAML file with any configuration. "
            "Nothing changes until you confirm."
        )


def import_page(request: HttpRequest) -> HttpResponse:
    caller = caller_of(request)
    if not caller.may_anywhere(Role.EDITOR):
        raise PermissionDenied

    form = ImportForm(caller=caller)
    problems = []
    try:
        if "confirmed" in request.POST:
            return _apply_previewed_file(request)
        if request.POST:
            form = ImportForm(request.POST, request.FILES, caller=caller)
        if form.is_valid():
            return _preview_file(request, form)
    except ValidationError as error:
        problems = error_messages(error)
    return display.page(
        request,
        "console/ask.html",
        "Import",
        form=form,
        problems=problems,
        button="Show the changes",
        back=display.list_url(Trigger),
    )


def _preview_file(request: HttpRequest, form: ImportForm) -> HttpResponse:
    name, content = form.cleaned_data["file"]
    encoding = form.cleaned_data["encoding"]
    document = files.load(name, content, encoding)
    changes = Applier(caller_of(request)).apply(document, dry_run=True)

    # The file is stored encrypted, because YAML may contain passwords.
    blob = Blob.store(vault().encrypt(content))
    request.session[SESSION_KEY] = PendingImport(blob=blob.pk, name=name, encoding=encoding)
    return display.page(
        request,
        "triggers/import.html",
        f"Import {name}",
        changes=[_describe_planned_change(change) for change in changes[:MAX_LISTED_CHANGES]],
        change_count=len(changes),
        blob_id=blob.pk,
        back=display.list_url(Trigger),
    )


def _describe_planned_change(change: Change) -> str:
    """Turns "created trigger a" into "To be created: trigger a"."""
    details = str(change).removeprefix(change.verb)
    return f"To be {change.verb}:{details}"


def _apply_previewed_file(request: HttpRequest) -> HttpResponse:
    changes = Applier(caller_of(request)).apply(_pop_previewed_document(request))
    messages.success(request, f"{pluralize(len(changes), 'change')} made.")
    warnings = [warning for change in changes for warning in change.warnings()]
    for warning in warnings[:MAX_SHOWN_WARNINGS]:
        messages.warning(request, capfirst(warning))
    return redirect(display.list_url(Trigger))


def _pop_previewed_document(request: HttpRequest) -> object:
    """Returns the parsed file, and removes it from the session and the database."""
    out_of_date = ValidationError("This preview is out of date. Choose the file again.")
    pending: PendingImport | None = request.session.pop(SESSION_KEY, None)
    # The ids differ if the user has since previewed another file in another browser tab.
    if pending is None or str(pending["blob"]) != request.POST["confirmed"]:
        raise out_of_date
    blob = Blob.objects.filter(pk=pending["blob"]).first()
    if blob is None:
        raise out_of_date
    content = vault().decrypt(b"".join(blob.chunks()))
    blob.delete()
    return files.load(pending["name"], content, pending["encoding"])
