"""A job's token is its id and the nonce of its claim, of which only a hash is stored."""

import re
from dataclasses import dataclass, field

from django.core.exceptions import PermissionDenied
from django.http import HttpRequest
from django.utils import timezone

from orchestrator.access.caller import Caller, caller_of
from orchestrator.access.models import Role, digest
from robots.models import Job, Status


@dataclass
class JobCaller(Caller):
    job: Job = field(kw_only=True)

    def __post_init__(self) -> None:
        self.roles = [(self.job.folder_id, Role.VIEWER)]


def job_token(job_id: int, nonce: str) -> str:
    return f"job_{job_id}_{nonce}"


def job_caller(secret: str) -> JobCaller | None:
    if not (parts := re.fullmatch(r"job_([0-9]{1,18})_(.+)", secret)):
        return None
    claimed = Job.objects.filter(
        pk=int(parts[1]), nonce_digest=digest(parts[2]), status__in=[Status.RUNNING, Status.LOST]
    )
    for job in claimed.only("folder", "status", "origin", "silent_after", "process_spec"):
        if job.silent_after:
            Job.objects.filter(pk=job.pk).update(active_at=timezone.now())
        return JobCaller(f"job {job.pk}", home_folder_id=job.folder_id, is_suspended=job.status == Status.LOST, job=job)
    return None


def calling_job(request: HttpRequest) -> Job | None:
    caller = caller_of(request)
    return caller.job if isinstance(caller, JobCaller) else None


def own_job(request: HttpRequest, job_id: int) -> Job:
    job = calling_job(request)
    if job is None or job.pk != job_id:
        raise PermissionDenied("Only the job itself may do this, with its own token.")
    return job
