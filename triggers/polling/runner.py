"""Runs one poll under a lease. No transaction is open while it talks to the other side."""

import logging
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from typing import Any

from django.apps import apps
from django.db import Error as DatabaseError
from django.db import connection, transaction
from django.db.models import Case, F, Q, QuerySet, Value, When
from django.utils import timezone
from django.utils.module_loading import import_string

from orchestrator.db.outages import OUTAGE_ERRORS
from orchestrator.incidents import alerts
from orchestrator.outbound.errors import PollError
from orchestrator.text.strings import make_storable
from orchestrator.times.notation import format_duration
from robots.models import MaintenancePeriod
from triggers.polling.models import PollState
from worker.backoff import back_off

logger = logging.getLogger(__name__)

LEASE = timedelta(seconds=15)
OVERRUN = timedelta(minutes=10)
# The tick comes each second, so without it a poll would be a second late each time.
SLACK = timedelta(seconds=0.5)
LONGEST_BACK_OFF = timedelta(minutes=5)
# A few wrong logins in a row lock many an account.
LOGIN_BACK_OFF = (timedelta(minutes=1), timedelta(hours=2))
# A thread that hangs on a dead share cannot be ended, and must not use up the others.
MAX_STUCK = 2

_under_way: list[str] = []


class LeaseLost(Exception):
    """Another poller has taken over."""


class Poll:
    """One poll, as the code that does it sees it."""

    def __init__(self, poll: PollState, *, scans: bool) -> None:
        self.scans = scans  # for what is new; otherwise it only follows up
        self.started_at = self.progress_at = timezone.now()
        self.again_at: datetime | None = None  # sooner than the interval
        self.was_idle = False
        self.failures = poll.failures  # of the polls before it, in a row
        self.row = PollState.objects.filter(pk=poll.pk, lease=poll.lease)

    @contextmanager
    def storing(self) -> Iterator[None]:
        """A transaction that happens only while the lease is still this poller's."""
        with transaction.atomic():
            if not self.renew():
                raise LeaseLost
            self.progress_at = timezone.now()
            yield

    def renew(self) -> bool:
        return bool(self.row.update(leased_until=timezone.now() + LEASE))


def due() -> QuerySet[PollState]:
    now = timezone.now()
    if MaintenancePeriod.objects.on_whole_server(now).exists():
        return PollState.objects.none()
    is_free = Q(leased_until=None) | Q(leased_until__lt=now)
    return PollState.objects.filter(is_free, Q(due_at__lte=now) | Q(follow_up_at__lte=now))


def _subject_of(poll: PollState) -> Any:
    label, _, key = poll.subject.partition(":")
    return apps.get_model(label)._default_manager.filter(pk=key).first()


def run(subject_key: str) -> None:
    lease = uuid.uuid4().hex
    if _under_way.count(subject_key) >= MAX_STUCK:
        return
    if not due().filter(pk=subject_key).update(lease=lease, leased_until=timezone.now() + LEASE):
        return
    poll = PollState.objects.get(pk=subject_key)
    visit = Poll(poll, scans=poll.due_at <= timezone.now())
    if (subject := _subject_of(poll)) is None:
        visit.row.delete()
        return
    error = None
    try:
        with _kept_alive(visit, subject, poll):
            import_string(subject.poller)(subject, visit)
    except LeaseLost:
        return
    except OUTAGE_ERRORS:
        raise
    except PollError as refusal:
        error = refusal
        error.__traceback__ = error.__context__ = None  # It refers to itself, and would keep a refused page in memory.
    except Exception as fault:
        logger.exception("The poll of %s raised", subject_key)
        error = PollError(f"The poll failed with {type(fault).__name__}. The server's log has more.")
    _finish(poll, visit, error)


@contextmanager
def _kept_alive(visit: Poll, subject: Any, poll: PollState) -> Iterator[None]:
    over = threading.Event()

    def renew() -> None:
        while not over.wait(LEASE.total_seconds() / 4):
            with suppress(DatabaseError):
                if timezone.now() - visit.progress_at < OVERRUN:
                    visit.renew()
                else:  # Its lease runs out, and `storing` keeps it from writing if it ever wakes.
                    _report(poll, subject, f"The poll got nowhere for {format_duration(OVERRUN)}, and is given up.")
                    over.set()
            connection.close()

    threading.Thread(target=renew, name="lease", daemon=True).start()
    _under_way.append(poll.pk)
    try:
        yield
    finally:
        _under_way.remove(poll.pk)
        over.set()


def _report(poll: PollState, subject: Any, message: str) -> None:
    PollState.objects.filter(pk=poll.pk).update(last_error=message)
    title = f"{str(subject._meta.verbose_name).capitalize()} {subject.name} cannot be polled"
    notify = subject.notify.all() if hasattr(subject, "notify") else ()
    alerts.started(poll.alert_key, subject.folder_id, title, message, link=subject.get_absolute_url(), notify=notify)


def _delay(subject: Any, failures: int, error: PollError) -> timedelta:
    first, longest = LOGIN_BACK_OFF if error.is_login else (timedelta(seconds=2), LONGEST_BACK_OFF)
    delay = back_off(failures + 1, first, longest) if subject.backs_off and error.backs_off else timedelta()
    return max(subject.poll_every, delay, error.retry_after or delay)


@transaction.atomic
def _finish(poll: PollState, visit: Poll, error: PollError | None) -> None:
    now = timezone.now()
    # Read again, since a new interval applies from the poll that is under way.
    if not visit.renew() or (subject := _subject_of(poll)) is None:
        return
    next_due = poll.due_at
    if error:
        next_due = now + _delay(subject, poll.failures, error) - (SLACK if not error.retry_after else timedelta())
        visit.row.update(failures=F("failures") + 1)
        _report(poll, subject, make_storable(str(error))[:1000])
    else:
        if visit.scans:
            next_due = min(filter(None, [visit.started_at + subject.poll_every - SLACK, visit.again_at]))
        if visit.was_idle:
            visit.row.update(failures=0, last_error="")
            alerts.forget(poll.alert_key)
        elif visit.scans:
            visit.row.update(failures=0, last_error="", last_good_at=now)
            alerts.ended(poll.alert_key)
    # Whatever was asked for during the poll still stands.
    visit.row.update(
        due_at=Case(When(due_at=poll.due_at, then=Value(next_due)), default=F("due_at")),
        follow_up_at=None if error else Case(When(follow_up_at__gt=visit.started_at, then=F("follow_up_at"))),
        leased_until=None,
    )
