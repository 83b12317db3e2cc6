"""Keeps a hold for each period of maintenance that is in force or about to be."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import partial

from django.db.models import Q, QuerySet
from django.utils import timezone

from orchestrator.celery import run_each
from orchestrator.db.locks import exclusive
from robots.models import MaintenancePeriod
from triggers.maintenance.models import Maintenance

# A hold is stored this long before it begins, so that no job slips in at its first instant.
AHEAD = timedelta(seconds=10)

Period = tuple[datetime, datetime | None]


def periods_of(entry: Maintenance, start: datetime, end: datetime) -> Iterator[Period]:
    """Those that overlap the span. Of the ones that began before it, the latest alone."""
    if not entry.enabled:
        return
    if (timetable := entry.timetable) is None:
        if entry.starts_at <= end and (entry.ends_at is None or entry.ends_at > start):
            yield entry.starts_at, entry.ends_at
        return
    begun = [
        firing_range[-1] for firing_range in timetable.ranges(start - entry.duration, start) if not firing_range.day_off
    ]
    for at in (*begun[-1:], *timetable.firings(start, end)):
        yield at, at + entry.duration


def _unended(now: datetime) -> QuerySet[MaintenancePeriod]:
    return MaintenancePeriod.objects.filter(Q(ends_at=None) | Q(ends_at__gt=now))


def keep_up() -> None:
    now = timezone.now()
    run_each(
        partial(_keep_up, entry, now) for entry in Maintenance.objects.filter(enabled=True).select_related("calendar")
    )


def _keep_up(entry: Maintenance, now: datetime) -> None:
    periods = dict(periods_of(entry, now, now + AHEAD))
    if periods and MaintenancePeriod.objects.filter(origin=entry.origin, starts_at__in=periods).count() < len(periods):
        with exclusive("maintenance"):
            for current in Maintenance.objects.filter(pk=entry.pk):  # It may have been edited meanwhile.
                _store(current, now, reopen=False)


def reschedule(entry: Maintenance) -> None:
    now = timezone.now()
    with exclusive("maintenance"):
        holds = _unended(now).filter(origin=entry.origin)
        holds.filter(starts_at__gt=now).delete()
        holds.update(ends_at=now)
        _store(entry, now, reopen=True)


def _store(entry: Maintenance, now: datetime, *, reopen: bool) -> None:
    for starts_at, ends_at in periods_of(entry, now, now + AHEAD):
        same = MaintenancePeriod.objects.filter(origin=entry.origin, starts_at=starts_at).first()
        # One that was ended by hand stays ended, unless there would never be another.
        if same is None or (reopen and (not same.is_released or entry.continuous)):
            hold = entry.build_period(starts_at, ends_at)
            hold.pk = same.pk if same else None
            hold.save()
            hold.robots.set(hold.pending_links["robots"])
