"""Settles the items that a job has taken and not settled by the time it ends."""

from django.db import transaction

from queues import settling
from queues.models import UNSETTLED, AttemptResult, Item, ItemStatus
from robots.models import ACTIVE, Job, Status


def settle_items_of(job: Job) -> None:
    # Most jobs take no item, and this query is much cheaper to build than the one below.
    if not Item.objects.filter(job=job.pk).exists():
        return
    for item in settling.lock_items(job=job, status__in=UNSETTLED).order_by("pk"):
        if item.status == ItemStatus.IN_PROGRESS:
            _settle_item_in_progress(item, job)
        else:
            _correct_abandoned_attempt(item, job)


def settle_orphaned_items() -> None:
    """Settles the items that a job took at the very moment when it ended."""
    in_progress = Item.objects.filter(status=ItemStatus.IN_PROGRESS, job__isnull=False)
    orphans = in_progress.exclude(job__status__in=ACTIVE)
    for job in Job.objects.filter(pk__in=orphans.values("job")):
        with transaction.atomic():
            settle_items_of(job)


def _settle_item_in_progress(item: Item, job: Job) -> None:
    if job.could_not_start or not job.started_at:
        settling.release(item)
        return
    result = _result_from_exit_code(item, job)
    if result:
        settling.end_attempt(item, result, _error_of(job))
    else:
        error = f"Job {job.pk} ended as {job.status} without settling it."
        settling.end_attempt(item, AttemptResult.ABANDONED, error)


def _correct_abandoned_attempt(item: Item, job: Job) -> None:
    """The item was abandoned when its job was lost. The job's true result may settle it after all."""
    result = _result_from_exit_code(item, job)
    if result is None:
        return
    last_attempt = item.attempts.order_by("pk").last()
    if last_attempt and last_attempt.ending == AttemptResult.ABANDONED:
        settling.settle(item, job.pk, result, error=_error_of(job))


def _result_from_exit_code(item: Item, job: Job) -> AttemptResult | None:
    """Returns None if the job's exit code says nothing about this item."""
    if not item.settles_by_exit_code or job.exit_code is None or job.status == Status.INTERRUPTED:
        return None
    return AttemptResult.DONE if job.exit_code == 0 else AttemptResult.SYSTEM_FAILURE


def _error_of(job: Job) -> str:
    if not job.exit_code:
        return ""
    return f"{job.reason}\n{job.last_lines}".strip()
