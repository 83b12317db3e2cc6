"""Opens and closes incidents. Each function may be called again with the same arguments, and then changes nothing."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from django.db import transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from orchestrator.incidents.models import WORK_KINDS, Incident, IncidentStatus, Kind
from orchestrator.vault.hashing import digest


@dataclass(frozen=True)
class Subject:
    """What has the problem: a trigger, a queue, a robot or the like. Its incidents share one alert."""

    key: str
    folder_id: int | None  # None means the whole server.
    link: str = ""
    trigger_id: int | None = None
    trigger_name: str = ""
    queue_id: int | None = None
    queue_name: str = ""


@dataclass(frozen=True)
class Problem:
    key: str
    kind: Kind
    subject: Subject
    title: str
    detail: str = ""
    job_id: int | None = None
    # Problems of one kind and subject that have the same error, apart from its digits, have one cause.
    error: str = ""
    ends_with_later_success: bool = False

    def incident_fields(self) -> dict[str, object]:
        subject = self.subject
        return {
            "kind": self.kind,
            "title": self.title,
            "detail": self.detail,
            "job_id": self.job_id,
            "cause": digest(f"{self.kind} {subject.key} {re.sub('[0-9]+', '', self.error)}")[:16],
            "ends_with_later_success": self.ends_with_later_success,
            "subject": subject.key,
            "folder_id": subject.folder_id,
            "link": subject.link,
            "trigger_id": subject.trigger_id,
            "trigger_name": subject.trigger_name,
            "queue_id": subject.queue_id,
            "queue_name": subject.queue_name,
        }


def open_incidents() -> QuerySet[Incident]:
    return Incident.objects.filter(status=IncidentStatus.OPEN)


def current_incidents() -> QuerySet[Incident]:
    """The open incidents, and the dismissed conditions whose cause is still there."""
    return Incident.objects.filter(is_current=True)


def current_conditions(prefix: str) -> QuerySet[Incident]:
    """The kinds are named so that an index can be used, however many jobs have failed."""
    condition_kinds = [kind for kind in Kind if kind not in WORK_KINDS]
    return current_incidents().filter(kind__in=condition_kinds, key__startswith=prefix)


@transaction.atomic
def report(problem: Problem, *, count: int = 0) -> Incident:
    """Opens the problem's incident, or brings its text up to date. `count` is added to the incident's count."""
    fields = problem.incident_fields()
    incident, is_new = Incident.objects.select_for_update().get_or_create(
        key=problem.key, is_current=True, defaults=fields | {"count": count or 1}
    )
    if not is_new and (count or _differs(incident, problem)):
        Incident.objects.filter(pk=incident.pk).update(count=F("count") + count, **fields)
        incident.refresh_from_db()
    return incident


def update(incident_id: int, problem: Problem) -> bool:
    """Lets an open incident stand for a later problem of the same work. Returns False if it is not open."""
    return bool(open_incidents().filter(pk=incident_id).update(**problem.incident_fields()))


@transaction.atomic
def count_down(incident_id: int, count: int = 1) -> None:
    """Some of the incident's items or events are dealt with. The last one resolves it."""
    incident = open_incidents().filter(pk=incident_id).select_for_update().first()
    if incident is None:
        return
    rows = Incident.objects.filter(pk=incident_id)
    if incident.count > count:
        rows.update(count=incident.count - count)
    else:
        rows.update(count=0)
        resolve_all(rows)


def resolve(*keys: str) -> None:
    resolve_all(Incident.objects.filter(key__in=keys))


def resolve_all(incidents: QuerySet[Incident]) -> None:
    """Their work is done, or their cause is gone."""
    _end(incidents, IncidentStatus.RESOLVED, "")


def dismiss_silently(incidents: QuerySet[Incident], why: str) -> None:
    """Dismisses them without a message. Use it when their subject is gone, not fixed."""
    _end(incidents, IncidentStatus.DISMISSED, why)


def dismiss(incident: Incident, by: str, note: str) -> bool:
    """Returns False if the incident was closed already."""
    was_open = (
        open_incidents()
        .filter(pk=incident.pk)
        .update(
            status=IncidentStatus.DISMISSED,
            closed_at=timezone.now(),
            closed_by=by,
            note=note,
            needs_alert=False,
            is_current=incident.kind not in WORK_KINDS,
        )
    )
    incident.refresh_from_db()
    return bool(was_open)


def sync(prefix: str, problems: Iterable[Problem], *, keep: Collection[str] = ()) -> None:
    """Makes these problems the only current conditions whose keys start with `prefix`. It writes only what has changed.

    An incident whose key is in `keep` is left as it is. Use that while it is not known whether its cause is gone.
    """
    current = {incident.key: incident for incident in current_conditions(prefix)}
    for problem in problems:
        incident = current.pop(problem.key, None)
        if incident is None or _differs(incident, problem):
            report(problem)
    gone = [key for key in current if key not in keep]
    if gone:
        resolve(*gone)


def _differs(incident: Incident, problem: Problem) -> bool:
    return any(getattr(incident, name) != value for name, value in problem.incident_fields().items())


def _end(incidents: QuerySet[Incident], status: IncidentStatus, note: str) -> None:
    current = incidents.filter(is_current=True)
    # Usually there is none, and then SQLite's write lock is not needed.
    if not current.exists():
        return
    with transaction.atomic():
        current.filter(status=IncidentStatus.OPEN).update(
            status=status, closed_at=timezone.now(), note=note, is_current=False
        )
        current.filter(status=IncidentStatus.DISMISSED).update(is_current=False)
