"""A robot takes a job, and later says how it ended."""

from datetime import timedelta

from django.utils import timezone
from pydantic import Field

from orchestrator.access.models import digest
from orchestrator.api.requests import Body
from orchestrator.db.locks import lock_timeout
from orchestrator.text.strings import make_storable
from robots import lifecycle, logs, origins
from robots.dispatch import dispatch, fleet_lock, seconds_until, send_offer
from robots.fleet import Fleet
from robots.models import Job, Robot, Status
from robots.tokens import job_token
from worker.protocol.jobs import JobSpec


class Result(Body):
    exit_code: int | None = Field(None, gt=-(2**63), lt=2**63)
    was_asked_to_stop: bool = False
    was_interrupted: bool = False
    was_lost: bool = False
    cannot_start: str = ""
    version: str = Field("", max_length=64)
    ended_ago: float = Field(0, ge=0, lt=1e10)


def is_claimed_by(job: Job, robot: Robot, nonce: str) -> bool:
    return job.robot_id == robot.pk and job.nonce_digest == digest(nonce)


def claim(robot: Robot, job_id: int, nonce: str) -> JobSpec | None:
    """Only the first nonce ever gets the job, and it gets it as often as it asks."""
    job = Job.objects.filter(pk=job_id).first()
    if job and job.status == Status.PENDING:
        if job.offered_to_id == robot.pk:
            _start(job, robot, nonce)
        elif job.offered_to_group:
            _claim_from_group(job, robot, nonce)
    elif job and job.status == Status.LOST and is_claimed_by(job, robot, nonce):
        with fleet_lock():
            lifecycle.revive_unstarted(job)
    if job and job.status == Status.RUNNING and is_claimed_by(job, robot, nonce):
        return _order(job, nonce)
    return None


def _start(job: Job, robot: Robot, nonce: str) -> None:
    """Needs no lock: the offer has kept the slot, and whoever withdraws it updates the same row."""
    now = timezone.now()
    if job.start_by is None or now < job.start_by:
        lifecycle.move(
            job,
            Status.RUNNING,
            only_if={"offered_to": job.offered_to_id},
            **dict.fromkeys(["started_at", "heard_at", "active_at"], now),
            robot_id=robot.pk,
            offered_to_id=robot.pk,
            robot_name=robot.name,
            nonce_digest=digest(nonce),
        )


def _claim_from_group(job: Job, robot: Robot, nonce: str) -> None:
    """The message went to another robot of the group than the one whose slot was kept."""
    with fleet_lock():
        job.refresh_from_db()
        if job.status != Status.PENDING or not job.offered_to_id or not job.offered_to_group:
            return
        fleet = Fleet()
        member = fleet.members[robot.pk]
        if member in fleet.targets(job) and not fleet.why_not(member, job):
            _start(job, robot, nonce)
            dispatch()
        else:
            job.offered_to_group = False
            Job.objects.filter(pk=job.pk).update(offered_to_group=False)
            send_offer(job)


def _order(job: Job, nonce: str) -> JobSpec:
    launch = job.process_spec
    if job.credential:
        launch["git"] |= {"username": job.credential.username, "password": job.credential.password}
    return JobSpec(
        id=job.pk,
        token=job_token(job.pk, nonce),
        process=job.process_name,
        arguments=job.arguments,
        launch=launch,
        trigger=job.origin_name or None,
        events=origins.provider.events_of(job),
        stop_in=seconds_until(job.stop_at),
        interrupt_in=seconds_until(job.interrupt_at),
    )


def finish(job: Job, result: Result) -> None:
    with fleet_lock(), lock_timeout():
        if (current := Job.objects.filter(pk=job.pk).first()) and current.status in {Status.RUNNING, Status.LOST}:
            status, reason = _judge(current, result)
            assert current.started_at
            is_bad = status in {Status.FAILED, Status.INTERRUPTED} and not result.cannot_start
            lifecycle.end(
                current,
                status,
                make_storable(logs.masker_for(current).mask_text(reason)) if result.cannot_start else reason,
                finished_at=max(timezone.now() - timedelta(seconds=result.ended_ago), current.started_at),
                exit_code=result.exit_code,
                could_not_start=bool(result.cannot_start),
                version=result.version or current.version,
                last_lines=logs.last_lines(current) if is_bad else "",
                former_secrets="",
            )
            dispatch()


def _judge(job: Job, result: Result) -> tuple[Status, str]:
    if result.was_lost:
        return Status.LOST, "Its robot ended while it ran, so it is not known how far it got."
    if result.cannot_start:
        return Status.FAILED, result.cannot_start
    if result.was_interrupted:
        return Status.INTERRUPTED, _cause(job, interrupt=True)
    if result.exit_code == 0:
        return (Status.STOPPED, _cause(job, interrupt=False)) if result.was_asked_to_stop else (Status.SUCCEEDED, "")
    if result.exit_code and result.exit_code < 0:
        return Status.FAILED, f"The script was killed by signal {-result.exit_code}."
    return Status.FAILED, f"The script ended with exit code {result.exit_code}."


def _cause(job: Job, *, interrupt: bool) -> str:
    requested, deadline = (
        (job.interrupt_requested_at, job.interrupt_at) if interrupt else (job.stop_requested_at, job.stop_at)
    )
    verb = "Interrupted" if interrupt else "Asked to stop"
    if requested:
        return job.reason if job.reason.startswith(verb) else f"{verb} on request."
    if deadline and deadline <= timezone.now() + timedelta(seconds=1):
        return f"{verb} at its deadline."
    return f"{verb} because its robot was shut down."
