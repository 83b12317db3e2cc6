"""The statuses that a job can move between. `triggers.engine.job_end` has what follows when a job ends."""

from collections.abc import Mapping

from django.db.models import Value
from django.db.models.functions import Coalesce
from django.utils import timezone

from robots.dispatch import ask_to_check_in
from robots.models import Job, Status

RESULTS = {Status.SUCCEEDED, Status.FAILED, Status.STOPPED, Status.INTERRUPTED}
TRANSITIONS: dict[str, set[Status]] = {
    Status.PENDING: {Status.RUNNING, Status.EXPIRED, Status.CANCELLED, Status.FAILED},
    Status.RUNNING: {*RESULTS, Status.LOST},
    Status.LOST: {*RESULTS, Status.RUNNING},
}


def move(job: Job, status: Status, *, only_if: Mapping[str, object] | None = None, **fields: object) -> bool:
    """Changes the status with a conditional UPDATE, so that only one of two racing changes happens.

    Returns False if the transition is not allowed, or the job has changed since the caller read it.
    """
    if status not in TRANSITIONS.get(job.status, ()):
        return False
    fields["status"] = status
    if not Job.objects.filter(pk=job.pk, status=job.status, **only_if or {}).update(**fields):
        return False
    for name, value in fields.items():
        setattr(job, name, value)
    return True


def ask_robot_to_end(job: Job, by: str, *, interrupt: bool) -> bool:
    """Asks the job's robot to stop or interrupt it. Returns False if the job has already ended."""
    field = "interrupt_requested_at" if interrupt else "stop_requested_at"
    reason = f"{'Interrupted' if interrupt else 'Asked to stop'} by {by}."
    # A lost job gets the request too, since its robot may come back and still be running it.
    started = Job.objects.filter(pk=job.pk, status__in=[Status.RUNNING, Status.LOST])
    was_asked = bool(started.update(**{field: Coalesce(field, Value(timezone.now()))}))
    started.filter(status=Status.RUNNING).update(reason=reason)
    job.refresh_from_db()
    if was_asked and job.robot_id:
        ask_to_check_in(job.robot_id)
    return was_asked
