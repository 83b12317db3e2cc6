"""What a robot calls, with its own token. Every call may be repeated."""

from typing import Annotated, Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.http import Http404, HttpRequest, StreamingHttpResponse
from django.utils import timezone
from ninja import Router
from ninja.security import HttpBearer
from pydantic import Field

from orchestrator.access.models import digest
from orchestrator.api.requests import Body, Id, Json
from orchestrator.db.blobs import Blob
from robots import broker_logins, logs
from robots.dispatch import dispatch, fleet_lock, group_queue, robot_queue
from robots.models import Job, Robot, RobotState, RobotToken, Status
from triggers.engine import claims, repeats
from triggers.engine.evaluation import end_job_and_evaluate
from triggers.engine.jobs import may_download

LONGEST_HEARTBEAT = 5.0
SHORTEST_NONCE = 20


class RobotBearer(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> RobotToken | None:
        return RobotToken.valid().filter(digest=digest(token)).select_related("robot__state").first()


router = Router(auth=RobotBearer(), tags=["the robots' protocol"])


class Hello(Body):
    host: str = Field(max_length=255)
    system: str = Field(max_length=255)
    version: str = Field(max_length=50)
    jobs: list[Id] = Field(max_length=10_000)


class Heartbeat(Body):
    jobs: list[Id] = Field(max_length=10_000)
    listening: bool
    leaving: bool


def _token(request: HttpRequest) -> RobotToken:
    token: RobotToken = vars(request)["auth"]
    return token


def _header(request: HttpRequest, name: str) -> str:
    if not SHORTEST_NONCE <= len(value := request.headers.get(name, "")) <= 64 or not value.isprintable():
        raise ValidationError({name: f"This header must be {SHORTEST_NONCE} to 64 random characters."})
    return value


def _connected_robot(request: HttpRequest) -> Robot:
    robot = _token(request).robot
    if robot.state.instance != _header(request, "X-Robot-Instance"):
        raise ValidationError(f"Another worker, on {robot.state.host}, has taken over as {robot}.", code="conflict")
    return robot


def _claimed_job(request: HttpRequest, job_id: int) -> tuple[Job, str]:
    """By the claim's nonce, so that a worker that has been replaced can still deliver."""
    nonce = _header(request, "X-Job-Nonce")
    if (job := Job.objects.filter(pk=job_id).first()) and claims.is_claimed_by(job, _token(request).robot, nonce):
        return job, nonce
    raise Http404(f"This robot has not claimed job {job_id}.")


def _terms(robot: Robot) -> Json:
    groups = Robot.groups.through.objects.filter(robot=robot).values_list("group", flat=True)
    return {
        "queues": [robot_queue(robot.pk), *map(group_queue, groups)],
        "heartbeat_every": min(LONGEST_HEARTBEAT, settings.LOST_AFTER.total_seconds() / 4),
    }


@router.get("/identity")
def identity(request: HttpRequest) -> Json:
    robot = _token(request).robot
    return {"uid": robot.uid.hex, "name": robot.name}


@router.post("/hello")
def hello(request: HttpRequest, body: Hello) -> Json:
    token, instance = _token(request), _header(request, "X-Robot-Instance")
    with fleet_lock():
        state = RobotState.objects.get(robot=token.robot_id)
        # By the host too, since a cloned machine has a copy of the folder.
        if state.is_online and (state.instance, state.host) != (instance, body.host):
            message = f"This token is in use: robot {token.robot} is already running on {state.host}."
            raise ValidationError(message, code="conflict")
        if state.instance == instance:  # It has restarted, so what it does not bring along is gone.
            for job in Job.objects.filter(status=Status.RUNNING, robot=token.robot_id).exclude(pk__in=body.jobs):
                end_job_and_evaluate(job, Status.LOST, "Its robot was restarted and knows nothing of it.")
        machine = body.model_dump(exclude={"jobs"})
        now = timezone.now()
        RobotState(
            token.robot_id, token=token, instance=instance, last_heartbeat=now, is_connected=True, **machine
        ).save()
        Job.objects.withdraw_offers(offered_to=token.robot_id)
    return _terms(token.robot) | broker_logins.terms_for(token)


@router.post("/heartbeat")
def heartbeat(request: HttpRequest, body: Heartbeat) -> Json:
    robot, now = _connected_robot(request), timezone.now()
    mine = Job.objects.filter(pk__in=body.jobs, robot=robot, status__in=[Status.RUNNING, Status.LOST])
    mine.update(heard_at=now)
    jobs = list(mine.only("status", "stop_requested_at", "interrupt_requested_at"))
    # Before the robot counts as online again, or it would be offered the slots that these still use.
    for job in jobs:
        if job.status == Status.LOST:
            with fleet_lock():
                repeats.revive(job)
    news = {"is_connected": True, "is_listening": body.listening, "is_leaving": body.leaving}
    RobotState.objects.filter(robot=robot).update(last_heartbeat=now, **news)
    if not robot.state.is_online or any(getattr(robot.state, name) != value for name, value in news.items()):
        if body.leaving:
            Job.objects.withdraw_offers(offered_to=robot)
        dispatch()
    return _terms(robot) | {
        "stop": [job.pk for job in jobs if job.stop_requested_at],
        "interrupt": [job.pk for job in jobs if job.interrupt_requested_at],
    }


@router.post("/goodbye")
def goodbye(request: HttpRequest) -> Json:
    robot = _connected_robot(request)
    RobotState.objects.filter(robot=robot).update(is_connected=False)
    Job.objects.withdraw_offers(offered_to=robot)
    return {}


@router.post("/jobs/{job_id}/claim")
def claim(request: HttpRequest, job_id: Id) -> Any:
    if order := claims.claim(_connected_robot(request), job_id, _header(request, "X-Job-Nonce")):
        return order
    raise ValidationError(f"Job {job_id} is not on offer to this robot.", code="conflict")


@router.post("/jobs/{job_id}/log")
def append_log(request: HttpRequest, job_id: Id, offset: Annotated[int, Field(ge=0, lt=2**62)], final: bool) -> Json:
    job, nonce = _claimed_job(request, job_id)
    return {"offset": logs.append(job, nonce, offset, request.body, final=final)}


@router.post("/jobs/{job_id}/result")
def result(request: HttpRequest, job_id: Id, body: claims.Result) -> Json:
    job, _ = _claimed_job(request, job_id)
    claims.finish(job.pk, body)
    return {}


@router.get("/jobs/{job_id}/files/{blob_id}")
def file(request: HttpRequest, job_id: Id, blob_id: Id) -> StreamingHttpResponse:
    for job in Job.objects.filter(pk=job_id, robot=_token(request).robot_id, status__in=[Status.RUNNING, Status.LOST]):
        if may_download(job, blob_id):
            for blob in Blob.objects.filter(pk=blob_id):
                return blob.download(str(blob_id))
    raise Http404(f"Job {job_id} has no file {blob_id}.")
