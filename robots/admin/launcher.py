"""The launcher page, which shows the processes that a user may start, each with its latest job."""

from django.db.models import OuterRef, QuerySet, Subquery
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect

from orchestrator.access.caller import caller_of
from orchestrator.access.models import Role
from orchestrator.console import display
from orchestrator.console.menu import Menu
from orchestrator.console.site import console_site
from robots import manual
from robots.fleet import explain_pending
from robots.models import Job, Process


def launcher(request: HttpRequest) -> HttpResponse:
    caller = caller_of(request)
    processes = caller.restrict(Process.objects.order_by("name"), Role.LAUNCHER)
    if request.method == "POST":
        _start_chosen_process(request, processes)
        return redirect("admin:launcher")

    visible_jobs = caller.restrict(Job.objects.filter(process=OuterRef("pk")))
    latest_job_id = Subquery(visible_jobs.order_by("-pk").values("pk")[:1])
    rows = list(processes.annotate(latest_job_id=latest_job_id))
    jobs_by_id = Job.objects.in_bulk([row.latest_job_id for row in rows if row.latest_job_id])
    explain_pending(jobs_by_id.values())
    tiles = [(row, jobs_by_id.get(row.latest_job_id)) for row in rows]
    return display.page(request, "robots/launcher.html", "Launcher", tiles=tiles)


def _start_chosen_process(request: HttpRequest, processes: QuerySet[Process]) -> None:
    # PostgreSQL refuses a query that contains a NUL character.
    name = request.POST.get("process", "").replace("\0", "")
    process = processes.filter(name=name).first()
    if process is None:
        raise Http404
    manual.start_job(caller_of(request), process)


console_site().add_page("launcher", launcher, Menu("Watch", 8, "rocket_launch", "Launcher", Role.LAUNCHER))
