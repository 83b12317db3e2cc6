"""The preview below a maintenance form. It shows which processes the typed tags cover."""

from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from orchestrator.access.caller import caller_of
from orchestrator.access.models import Folder
from orchestrator.config.fields import ListField
from orchestrator.console.scoped import is_valid_id
from robots.models import MaintenancePeriod


def preview_tagged_processes(request: HttpRequest) -> HttpResponse:
    caller = caller_of(request)
    folder_id = request.POST.get("folder", "")
    folders = caller.restrict(Folder.objects.all())
    folder = folders.filter(pk=folder_id).first() if is_valid_id(folder_id) else None
    try:
        tags = ListField().parse(request.POST.get("tags", ""))
    except ValidationError:
        tags = []  # Saving the form shows this error at its field.
    if not tags or (folder is None and not caller.is_administrator):
        return HttpResponse()
    period = MaintenancePeriod(tags=tags, is_trusted=caller.is_administrator)
    if folder:
        period.folder = folder
    context = {"processes": period.tagged_processes(), "warnings": period.warnings()}
    return render(request, "robots/tagged.html", context)
