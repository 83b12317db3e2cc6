from typing import Any

from django.http import HttpRequest
from django.shortcuts import redirect

from orchestrator.access.caller import caller_of
from orchestrator.access.models import Role
from orchestrator.console import display
from robots.admin.jobs import job_panel
from triggers.console.events import event_panel
from triggers.models import Event


def dashboard(request: HttpRequest) -> Any:
    caller = caller_of(request)
    if not caller.may_anywhere(Role.VIEWER):
        return redirect("admin:launcher")
    events = event_panel(
        "Latest events", caller.restrict(Event.objects.all()), display.list_url(Event), with_trigger=True
    )
    return display.page(
        request, "console/details.html", "Dashboard", panels=[job_panel(request, "Latest jobs"), events]
    )
