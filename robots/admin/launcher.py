"""For people who are not operators: the processes that they may start, each with its last result."""

from typing import Any

from django.contrib import admin
from django.db.models import OuterRef, Subquery
from django.http import Http404, HttpRequest
from django.shortcuts import redirect

from orchestrator.access.caller import caller_of
from orchestrator.access.models import Role
from orchestrator.console import display
from orchestrator.console.navigation import Menu
from robots import manual
from robots.fleet import explain_pending
from robots.models import Job, Process


def launcher(request: HttpRequest) -> Any:
    caller = caller_of(request)
    processes = caller.restrict(Process.objects.order_by("name"), Role.LAUNCHER)
    if request.method == "POST":
        if not (process := processes.filter(name=request.POST.get("process", "").replace("\0", "")).first()):
            raise Http404
        # A double click sends the same page's key twice.
        key = f"{process.pk}:{request.POST['key']}" if request.POST.get("key") else ""
        manual.start(caller, process, idempotency_key=key)
        return redirect("admin:launcher")
    latest = caller.restrict(Job.objects.filter(process=OuterRef("pk"))).order_by("-pk").values("pk")[:1]
    rows = list(processes.annotate(last_job=Subquery(latest)))
    jobs = Job.objects.in_bulk([row.last_job for row in rows if row.last_job])
    explain_pending(jobs.values())
    return display.page(
        request, "robots/launcher.html", "Launcher", tiles=[(row, jobs.get(row.last_job)) for row in rows]
    )


admin.site.add_page("launcher", launcher, Menu("Watch", 8, "rocket_launch", "Launcher", Role.LAUNCHER))  # type: ignore[attr-defined]
