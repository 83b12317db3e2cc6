"""The routes that start and read jobs, and those with which a script stores its output and files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import Http404, HttpRequest, HttpResponse, StreamingHttpResponse
from ninja import Query, Router
from ninja import Status as HttpStatus

from orchestrator.access.caller import caller_of
from orchestrator.access.models import Role
from orchestrator.api.requests import Body, Id, Json, Paging, fetch, fetch_named, page
from orchestrator.config.fields import PriorityField, clean_name
from orchestrator.db.blobs import Blob
from robots import logs, manual
from robots.fleet import explain_pending
from robots.models import Attachment, Job, Process, Robot, Status
from robots.tokens import require_own_job

MAX_ATTACHMENTS = 200

router = Router(tags=["jobs"])


class NewJob(Body):
    process: str
    arguments: str | None = None
    priority: int | str | None = None
    robot: str | None = None


class Output(Body):
    output: Any


def serialize_jobs(jobs: Sequence[Job]) -> list[Json]:
    explain_pending(jobs)
    return [
        {
            "id": job.pk,
            "trigger": job.origin_name or None,
            "process": job.process_name,
            "robot": job.robot_name or None,
            "status": job.status,
            "reason": job.reason,
            "created_at": job.created_at,
            "started_at": job.started_at,
            "finished_at": job.finished_at,
            "exit_code": job.exit_code,
            "priority": job.priority,
            "arguments": job.arguments,
            "version": job.version,
            "last_lines": job.last_lines,
            "output": job.output,
            "is_test": job.is_test,
            "requested_by": job.requester_name or None,
            "previous": job.previous_id,
        }
        for job in jobs
    ]


def serialize_job(job: Job) -> Json:
    return serialize_jobs([job])[0]


@contextmanager
def _errors_of_field(field: str) -> Iterator[None]:
    """Reports an unknown name or an invalid value as an error in this field of the body."""
    try:
        yield
    except Http404 as error:
        raise ValidationError({field: str(error)}) from None
    except ValidationError as error:
        raise ValidationError({field: error}) from None


@router.post("/jobs", response={201: Json})
def create_job(request: HttpRequest, body: NewJob) -> HttpStatus[Json]:
    """Starts a job. A request that repeats an `Idempotency-Key` header gets the same job again."""
    with _errors_of_field("process"):
        process = fetch_named(request, Process.objects.all(), Role.LAUNCHER, body.process)
    robot = None
    if body.robot:
        with _errors_of_field("robot"):
            robot = fetch_named(request, Robot.objects.all(), Role.VIEWER, body.robot)
    priority = None
    if body.priority is not None:
        with _errors_of_field("priority"):
            priority = PriorityField().parse(str(body.priority))
    job = manual.start_job(
        caller_of(request),
        process,
        arguments=body.arguments,
        priority=priority,
        robot=robot,
        idempotency_key=request.headers.get("Idempotency-Key", ""),
    )
    return HttpStatus(201, serialize_job(job))


@router.get("/jobs")
def list_jobs(
    request: HttpRequest,
    paging: Query[Paging],
    trigger: str = "",
    process: str = "",
    robot: str = "",
    status: str = "",
) -> Json:
    if status and status not in Status.values:
        raise ValidationError({"status": f"{status!r} is not one of {', '.join(Status.values)}."})
    filters = {"origin_name": trigger, "process_name": process, "robot_name": robot, "status": status}
    jobs = Job.objects.filter(**{name: clean_name(value) for name, value in filters.items() if value})
    return page(caller_of(request).restrict(jobs), paging, serialize_jobs)


@router.get("/jobs/{job_id}")
def read_job(request: HttpRequest, job_id: Id) -> Json:
    job = fetch(request, Job.objects.all(), Role.VIEWER, pk=job_id)
    file_names = job.attachments.order_by("pk").values_list("name", flat=True)
    return serialize_job(job) | {"files": list(file_names)}


@router.get("/jobs/{job_id}/log")
def read_log(request: HttpRequest, job_id: Id) -> HttpResponse:
    job = fetch(request, Job.objects.all(), Role.VIEWER, pk=job_id)
    content, _ = logs.read(job)
    return HttpResponse(content.decode(errors="replace"), content_type="text/plain; charset=utf-8")


@router.put("/jobs/{job_id}/output")
def set_output(request: HttpRequest, job_id: Id, body: Output) -> Json:
    job = require_own_job(request, job_id)
    output = logs.masker_for(job).mask_json(body.output)
    Job.objects.filter(pk=job.pk).update(output=output)
    return {}


@router.put("/jobs/{job_id}/files/{name}")
@transaction.atomic
def attach_file(request: HttpRequest, job_id: Id, name: str) -> Json:
    """Attaches the request's body to the job as a file. It replaces a file with the same name."""
    job = require_own_job(request, job_id)
    Blob.objects.filter(pk__in=job.attachments.filter(name=name).values("blob")).delete()
    if job.attachments.count() >= MAX_ATTACHMENTS:
        raise ValidationError(f"A job can attach at most {MAX_ATTACHMENTS} files.")
    attachment = Attachment(job=job, name=name, blob=Blob.store(request))
    attachment.full_clean()
    attachment.save()
    return {}


@router.get("/jobs/{job_id}/files/{name}")
def read_file(request: HttpRequest, job_id: Id, name: str) -> StreamingHttpResponse:
    attachment = fetch(request, Attachment.objects.all(), Role.VIEWER, name=name, job=job_id)
    return attachment.blob.download(name)
