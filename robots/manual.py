"""What a person asks for, the same way from the console, the API and the command line."""

from django.core.exceptions import PermissionDenied, ValidationError

from orchestrator.access import audit
from orchestrator.access.caller import Caller
from orchestrator.access.models import Role, digest
from robots.dispatch import Dispatcher, fleet_lock
from robots.models import Job, MaintenancePeriod, Process, Robot
from robots.models.jobs import MAX_ARGUMENTS


def start(
    caller: Caller,
    process: Process,
    *,
    arguments: str | None = None,
    priority: int | None = None,
    robot: Robot | None = None,
    idempotency_key: str = "",
) -> Job:
    caller.require(Role.LAUNCHER, process.folder_id)
    if arguments is not None or priority is not None or robot:
        caller.require(Role.OPERATOR, process.folder_id)
    if arguments and len(arguments) > MAX_ARGUMENTS:
        raise ValidationError({"arguments": f"They can be at most {MAX_ARGUMENTS:,} characters."})
    given = {name: value for name, value in {"arguments": arguments, "priority": priority}.items() if value is not None}
    job = process.new_job(requested_by=caller.user, requester_name=caller.name, **given)
    if robot:
        if not robot.usable_from(process.folder_id):
            raise ValidationError({"robot": f"The robot {robot.name!r} belongs to another folder."})
        job.target_robots = [robot.pk]
        job.assign(robot)
    with fleet_lock():
        if idempotency_key:
            job.idempotency_key = digest(f"{caller.user and caller.user.pk}:{idempotency_key}")
            if earlier := Job.objects.filter(idempotency_key=job.idempotency_key).first():
                if earlier.process_id != process.pk:
                    raise ValidationError("Idempotency-Key: It has been used for another process.", code="conflict")
                return earlier
        Dispatcher().submit(job)
        audit.record(caller, "started", job)
    return job


def end_hold(caller: Caller, hold: MaintenancePeriod) -> None:
    if hold.is_trusted and not caller.is_administrator:
        raise PermissionDenied("An administrator began this for all folders, so only an administrator may end it.")
    hold.release()
    audit.record(caller, "ended", hold)
