from collections.abc import Sequence
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import Http404, HttpRequest, HttpResponse, StreamingHttpResponse
from ninja import Query, Router
from ninja import Status as Answer

from orchestrator.access.caller import caller_of
from orchestrator.access.models import Role
from orchestrator.api.requests import Body, Id, Json, Paging, fetch, fetch_named, page
from orchestrator.config.fields import PriorityField, clean_name
from orchestrator.db.blobs import Blob
from robots import logs, manual
from robots.fleet import explain_pending
from robots.models import Attachment, Job, Process, Robot, Status
from robots.tokens import own_job

MAX_ATTACHMENTS = 200

router = Router(tags=["jobs"])


class NewJob(Body):
    process: str
    arguments: str | None = None
    priority: int | str | None = None
    robot: str | None = None


class Output(Body):
    output: Any


def shown(jobs: Sequence[Job]) -> list[Json]:
    explain_pending(jobs)
    same = ("status", "reason", "created_at", "started_at", "finished_at", "exit_code", "priority", "arguments")
    return [
        {"id": job.pk, "trigger": job.origin_name or None, "process": job.process_name, "robot": job.robot_name or None}
        | {name: getattr(job, name) for name in (*same, "version", "last_lines", "output", "is_test")}
        | {"requested_by": job.requester_name or None, "previous": job.previous_id}
        for job in jobs
    ]


@router.post("/jobs", response={201: Json})
def create_job(request: HttpRequest, body: NewJob) -> Answer[Json]:
    """With an `Idempotency-Key` header that was sent before, it returns the same job again."""
    field = "process"
    try:
        process = fetch_named(request, Process.objects.all(), Role.LAUNCHER, body.process)
        field = "robot"
        robot = fetch_named(request, Robot.objects.all(), Role.VIEWER, body.robot) if body.robot else None
        field = "priority"
        priority = None if body.priority is None else PriorityField().parse(str(body.priority))
    except (Http404, ValidationError) as error:
        raise ValidationError({field: error if isinstance(error, ValidationError) else str(error)}) from None
    key = request.headers.get("Idempotency-Key", "")
    job = manual.start(
        caller_of(request), process, arguments=body.arguments, priority=priority, robot=robot, idempotency_key=key
    )
    return Answer(201, shown([job])[0])


@router.get("/jobs")
def list_jobs(
    request: HttpRequest, paging: Query[Paging], trigger: str = "", process: str = "", robot: str = "", status: str = ""
) -> Json:
    if status and status not in Status.values:
        raise ValidationError({"status": f"{status!r} is not one of {', '.join(Status.values)}."})
    filters = {"origin_name": trigger, "process_name": process, "robot_name": robot, "status": status}
    jobs = Job.objects.filter(**{name: clean_name(value) for name, value in filters.items() if value})
    return page(caller_of(request).restrict(jobs), paging, shown)


@router.get("/jobs/{job_id}")
def read_job(request: HttpRequest, job_id: Id) -> Json:
    job = fetch(request, Job.objects.all(), Role.VIEWER, pk=job_id)
    return shown([job])[0] | {"files": list(job.attachments.order_by("pk").values_list("name", flat=True))}


@router.get("/jobs/{job_id}/log")
def read_log(request: HttpRequest, job_id: Id) -> HttpResponse:
    content, _ = logs.read(fetch(request, Job.objects.all(), Role.VIEWER, pk=job_id))
    return HttpResponse(content.decode(errors="replace"), content_type="text/plain; charset=utf-8")


@router.put("/jobs/{job_id}/output")
def set_output(request: HttpRequest, job_id: Id, body: Output) -> Json:
    job = own_job(request, job_id)
    Job.objects.filter(pk=job.pk).update(output=logs.masker_for(job).mask_json(body.output))
    return {}


@router.put("/jobs/{job_id}/files/{name}")
@transaction.atomic
def attach_file(request: HttpRequest, job_id: Id, name: str) -> Json:
    """The body is the file."""
    job = own_job(request, job_id)
    Blob.objects.filter(pk__in=job.attachments.filter(name=name).values("blob")).delete()
    if job.attachments.count() >= MAX_ATTACHMENTS:
        raise ValidationError(f"A job can attach at most {MAX_ATTACHMENTS} files.")
    attachment = Attachment(job=job, name=name, blob=Blob.store(request))
    attachment.full_clean()
    attachment.save()
    return {}


@router.get("/jobs/{job_id}/files/{name}")
def read_file(request: HttpRequest, job_id: Id, name: str) -> StreamingHttpResponse:
    return fetch(request, Attachment.objects.all(), Role.VIEWER, name=name, job=job_id).blob.download(name)
