from typing import Any

from django.http import HttpRequest

from orchestrator.access.caller import caller_of
from orchestrator.console import display
from orchestrator.console.scoped import Panel
from robots.fleet import explain_pending
from robots.models import Job

HEAVY = ("process_spec", "output", "arguments", "former_secrets")


def job_panel(request: HttpRequest, title: str, *, limit: int = 10, **filters: Any) -> Panel:
    jobs = list(caller_of(request).restrict(Job.objects.filter(**filters)).defer(*HEAVY).order_by("-pk")[:limit])
    explain_pending(jobs)
    return Panel(title, "robots/jobs.html", {"jobs": jobs}, display.list_url(Job, **filters))
