"""What becomes of the items that a job still holds when it ends."""

from django.db import transaction

from queues import settling
from queues.models import AttemptResult, Item, ItemStatus
from robots.models import ACTIVE, Job, Status


def settle_items_of(job: Job) -> None:
    # A lost job's true result may yet settle an item that has been called abandoned.
    unsettled = [ItemStatus.IN_PROGRESS, ItemStatus.ABANDONED, ItemStatus.NEW]
    for item in settling.locked(job=job, status__in=unsettled).order_by("pk"):
        if item.status == ItemStatus.IN_PROGRESS:
            _release(item, job)
        elif item.settles_by_exit_code and (ending := _ending_by_exit_code(job)):
            last = item.attempts.order_by("pk").last()
            if last and last.ending == AttemptResult.ABANDONED:
                settling.settle(item, job.pk, ending, error=_error_of(job))


def _ending_by_exit_code(job: Job) -> AttemptResult | None:
    if job.exit_code is None or job.status == Status.INTERRUPTED:
        return None
    return AttemptResult.SYSTEM_FAILURE if job.exit_code else AttemptResult.DONE


def _error_of(job: Job) -> str:
    return f"{job.reason}\n{job.last_lines}".strip() if job.exit_code else ""


def _release(item: Item, job: Job) -> None:
    if job.could_not_start or not job.started_at:
        settling.release(item)
    elif item.settles_by_exit_code and (ending := _ending_by_exit_code(job)):
        settling.end_attempt(item, ending, _error_of(job))
    else:
        settling.end_attempt(item, AttemptResult.ABANDONED, f"Job {job.pk} ended as {job.status} without settling it.")


def release_orphans() -> None:
    """Those that were taken in the very instant in which their job ended."""
    held = Item.objects.filter(status=ItemStatus.IN_PROGRESS, job__isnull=False).exclude(job__status__in=ACTIVE)
    for job in Job.objects.filter(pk__in=held.values("job")):
        with transaction.atomic():
            settle_items_of(job)
