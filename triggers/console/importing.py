"""Import shows what a file would change, and then does all of it or nothing."""

from typing import Any

from django.contrib import messages
from django.core.exceptions import PermissionDenied, ValidationError
from django.http import HttpRequest
from django.shortcuts import redirect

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

MAX_SHOWN = 500


def import_page(request: HttpRequest) -> Any:
    caller, back = caller_of(request), display.list_url(Trigger)
    if not caller.may_anywhere(Role.EDITOR):
        raise PermissionDenied
    is_confirmed = "confirmed" in request.POST
    form = SpreadsheetForm(*(request.POST, request.FILES) if request.POST and not is_confirmed else (), caller=caller)
    form.fields["file"].help_text = "Triggers as CSV or XLSX, or anything as YAML. Nothing changes until you confirm."
    context: dict[str, Any] = {"form": form, "button": "Show the changes", "back": back}
    try:
        if is_confirmed:
            done = Applier(caller).apply(_kept_document(request))
            messages.success(request, f"{pluralize(len(done), 'change')} made.")
            return redirect(back)
        if form.is_valid():
            (name, content), encoding = form.cleaned_data["file"], form.cleaned_data["encoding"]
            changes = Applier(caller).apply(files.load(name, content, encoding), dry_run=True)
            # Encrypted, since a YAML file may hold passwords.
            blob = Blob.store(vault().encrypt(content))
            request.session["import"] = {"blob": blob.pk, "name": name, "encoding": encoding}
            shown = {
                "changes": [_foretold(change) for change in changes[:MAX_SHOWN]],
                "count": len(changes),
                "blob": blob.pk,
            }
            return display.page(request, "triggers/import.html", f"Import {name}", back=back, **shown)
    except ValidationError as error:
        context["problems"] = error_messages(error)
    return display.page(request, "console/ask.html", "Import", **context)


def _foretold(change: Change) -> str:
    return f"To be {change.verb}:{str(change).removeprefix(change.verb)}"


def _kept_document(request: HttpRequest) -> Any:
    kept = request.session.pop("import", {})
    # Another tab may have shown another file since.
    for blob in Blob.objects.filter(pk=kept["blob"]) if str(kept.get("blob")) == request.POST["confirmed"] else ():
        content = vault().decrypt(b"".join(blob.chunks()))
        blob.delete()
        return files.load(kept["name"], content, kept["encoding"])
    raise ValidationError("That preview is no longer current. Choose the file again.")
