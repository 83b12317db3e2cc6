"""The routes that stop and interrupt a job.

They are in this app because the end of a job changes its events and its trigger.
"""

from django.http import HttpRequest
from ninja import Router

from orchestrator.access.caller import caller_of
from orchestrator.access.models import Role
from orchestrator.api.requests import Id, Json, fetch
from robots.api.jobs import serialize_job
from robots.models import Job
from triggers.engine import actions

router = Router(tags=["jobs"])


def _request_end(request: HttpRequest, job_id: int, *, interrupt: bool) -> Json:
    job = fetch(request, Job.objects.all(), Role.OPERATOR, pk=job_id)
    actions.stop_job(job, caller_of(request), interrupt=interrupt)
    return serialize_job(job)


@router.post("/jobs/{job_id}/stop")
def stop_job(request: HttpRequest, job_id: Id) -> Json:
    """Asks a running job to stop, or cancels a pending job."""
    return _request_end(request, job_id, interrupt=False)


@router.post("/jobs/{job_id}/interrupt")
def interrupt_job(request: HttpRequest, job_id: Id) -> Json:
    """Kills a running job and every program that it started, or cancels a pending job."""
    return _request_end(request, job_id, interrupt=True)
