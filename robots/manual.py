"""Actions that a person takes by hand. The console, the API and the commands all call these."""

from django.core.exceptions import PermissionDenied, ValidationError

from orchestrator.access import audit
from orchestrator.access.caller import Caller
from orchestrator.access.models import Role
from orchestrator.vault.hashing import digest
from robots.dispatch import Dispatcher, fleet_lock
from robots.models import Job, MaintenancePeriod, Process, Robot
from robots.models.jobs import MAX_ARGUMENTS


def start_job(
    caller: Caller,
    process: Process,
    *,
    arguments: str | None = None,
    priority: int | None = None,
    robot: Robot | None = None,
    idempotency_key: str = "",
) -> Job:
    """Creates a job. With an idempotency key that the caller has used before, returns that job."""
    overrides: dict[str, object] = {}
    if arguments is not None:
        overrides["arguments"] = arguments
    if priority is not None:
        overrides["priority"] = priority
    caller.require(Role.LAUNCHER, process.folder_id)
    if overrides or robot:
        # A launcher may start a process only as it is configured.
        caller.require(Role.OPERATOR, process.folder_id)
    if arguments and len(arguments) > MAX_ARGUMENTS:
        message = f"The arguments can have at most {MAX_ARGUMENTS:,} characters."
        raise ValidationError({"arguments": message})

    job = process.build_job(requested_by=caller.user, requester_name=caller.name, **overrides)
    if robot:
        if not robot.usable_from(process.folder_id):
            raise ValidationError({"robot": f"The robot {robot.name!r} belongs to another folder."})
        job.target_robots = [robot.pk]
        job.assign_robot(robot.pk, robot.name)
    if idempotency_key:
        user_id = caller.user.pk if caller.user else None
        job.idempotency_key = digest(f"{user_id}:{idempotency_key}")

    with fleet_lock():
        earlier_job = _find_job_with_same_key(job)
        if earlier_job:
            return earlier_job
        Dispatcher().submit(job)
        audit.record(caller, "started", job)
    return job


def _find_job_with_same_key(job: Job) -> Job | None:
    if not job.idempotency_key:
        return None
    try:
        earlier_job = Job.objects.get(idempotency_key=job.idempotency_key)
    except Job.DoesNotExist:
        return None
    if earlier_job.process_id != job.process_id:
        message = "Idempotency-Key: This key has already been used for another process."
        raise ValidationError(message, code="conflict")
    return earlier_job


def end_maintenance(caller: Caller, period: MaintenancePeriod) -> None:
    if period.is_trusted and not caller.is_administrator:
        raise PermissionDenied(
            "An administrator started this maintenance for all folders, so only an administrator may end it."
        )
    period.end_now()
    audit.record(caller, "ended", period)
