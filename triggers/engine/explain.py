"""Answers "Why is it not running?" and "Why did it not run then?" from the admission checks and the events."""

from collections.abc import Iterator
from datetime import datetime

from django.conf import settings
from django.db.models import Count, Q
from django.utils import timezone

from orchestrator.incidents.models import Kind
from orchestrator.incidents.tracking import open_incidents
from orchestrator.services.heartbeat import ServiceHeartbeat
from orchestrator.text.words import pluralize
from orchestrator.times.notation import format_datetime
from robots.fleet import Fleet, explain_pending
from robots.models import ACTIVE
from triggers.engine import admission, sources, status
from triggers.engine.events import WAITING_OUTCOMES, Event, Outcome, reported_outcome
from triggers.engine.models import Trigger
from triggers.engine.sources import source_of
from triggers.engine.workload import Workload

MAX_LISTED = 5


def explain(trigger: Trigger, at: datetime | None = None) -> list[str]:
    """Returns sentences, the most important first. Their times are in the trigger's zone."""
    [trigger] = status.load_by_kind([trigger])
    if at is None:
        return list(dict.fromkeys(explain_now(trigger)))
    events = trigger.events.filter(source_of(trigger).events_at(trigger, at)).order_by("at", "pk")
    recorded = [_describe_event(trigger, event) for event in events.defer("data").select_related("job")[:MAX_LISTED]]
    return recorded or list(_explain_unrecorded(trigger, at))


def explain_now(trigger: Trigger) -> Iterator[str]:
    """The trigger must come from `status.load_by_kind`."""
    now = timezone.now()
    if not ServiceHeartbeat.is_alive(ServiceHeartbeat.SCHEDULER):
        last_tick = ServiceHeartbeat.last(ServiceHeartbeat.SCHEDULER)
        since = f": its last tick was at {_format(trigger, last_tick)}" if last_tick else ""
        yield f"The scheduler is not running{since}."
    if not trigger.enabled:
        for pause in trigger.pauses.filter(ended_at=None):
            yield pause.describe(trigger.zone)
    if trigger.health.retry_evaluation_at:
        yield trigger.health.last_error
        return

    fleet = Fleet(now)
    next_job = sources.build_job(trigger, now) if trigger.process_id else None
    blocked = admission.check(trigger, Workload(fleet, [trigger]).context_for(trigger, next_job), now)
    if blocked and trigger.enabled:
        yield blocked.reason

    active_jobs = list(trigger.jobs.filter(status__in=ACTIVE).order_by("pk")[:MAX_LISTED])
    explain_pending(active_jobs)
    for job in active_jobs:
        where = f" on {job.robot_name}" if job.started_at else ""
        yield f"Job {job.pk} is {job.status}{where}. {job.reason}".strip()
    if next_job and not active_jobs:
        problem = fleet.why_cannot_start(next_job) or fleet.why_no_robot(next_job)
        if problem:
            yield problem

    yield from _describe_open_events(trigger)
    yield from _describe_outlook(trigger, is_idle=not blocked and not active_jobs)


def _describe_outlook(trigger: Trigger, *, is_idle: bool) -> Iterator[str]:
    [summary] = status.summarize([trigger])
    timer = trigger.timer
    cannot_look = summary["polling"] == "failing"
    if cannot_look:
        yield f"It cannot look for anything new, because its last poll failed: {summary['last_error']}"
    elif summary["last_error"] and not trigger.health.failure:
        yield f"Its last error: {summary['last_error']}"
    for incident in open_incidents().filter(subject=trigger.origin, kind=Kind.OVERDUE):
        yield f"It is overdue. {incident.detail or incident.title}"
    if timer.is_backing_off and timer.back_off_until:
        yield f"Recent jobs failed or processed no items. Next attempt: {_format(trigger, timer.back_off_until)}."
    if summary["next_run"]:
        overdue = ", which is overdue" if summary["next_run"] < timezone.now() - status.OVERDUE_AFTER else ""
        zone = "" if trigger.timezone == settings.TIME_ZONE else f" ({trigger.timezone})"
        yield f"Its next firing is at {_format(trigger, summary['next_run'])}{zone}{overdue}."
    elif timer.is_exhausted:
        yield "It is completed: it has nothing more to do."
    elif is_idle and not cannot_look:
        yield source_of(trigger).why_idle(trigger)
    if summary["last_good_poll"]:
        yield f"Its last good poll was at {_format(trigger, summary['last_good_poll'])}."


def _describe_open_events(trigger: Trigger) -> Iterator[str]:
    waiting = trigger.open_events.filter(outcome__in=WAITING_OUTCOMES).values_list("reason").annotate(Count("pk"))
    for reason, count in waiting.order_by("reason")[:MAX_LISTED]:
        yield f"{pluralize(count, 'event')} waiting. {reason}"
    for event in trigger.open_events.filter(outcome=Outcome.FAILED).defer("data").order_by("due_at")[:MAX_LISTED]:
        assert event.due_at
        yield f"{event.reason} The next attempt is at {_format(trigger, event.due_at)}."


def _describe_event(trigger: Trigger, event: Event) -> str:
    text = f"The event at {_format(trigger, event.at)} is {reported_outcome(event.outcome)}. {event.explanation}"
    job = event.job
    if job is None:
        return text.strip()
    explain_pending([job])
    sentences = [text, f"Job {job.pk} is {job.status}."]
    if job.started_at:
        sentences.append(f"It started at {_format(trigger, job.started_at)} on {job.robot_name}.")
    if job.reason not in text:
        sentences.append(job.reason)
    return " ".join(sentences).strip()


def _explain_unrecorded(trigger: Trigger, at: datetime) -> Iterator[str]:
    """No event answers the question, so the answer comes from the trigger's present settings."""
    now = timezone.now()
    source = source_of(trigger)
    retention = settings.KEEP["EVENTS"]
    pauses = trigger.pauses.filter(Q(ended_at=None) | Q(ended_at__gt=at), started_at__lte=at)
    pause = pauses.exclude(until__lte=at).first()
    why_closed = trigger.why_outside_period(at) or trigger.opening.why_closed(at)
    why_unread = source.why_unread(trigger, at)
    if retention and at < now - retention:
        yield f"Nothing is recorded. Events are kept for {retention.days} days."
    elif why_unread:
        yield why_unread
    elif pause:
        yield pause.describe(trigger.zone)
    elif why_closed:
        yield why_closed
        yield from source.explain_closed(trigger, at)
    else:
        yield from source.explain_no_event(trigger, at)
    earlier = trigger.events.filter(at__lt=at).defer("data").order_by("-at").first() if at <= now else None
    if earlier:
        outcome = reported_outcome(earlier.outcome)
        yield f"Its last event before then was at {_format(trigger, earlier.at)}, and is {outcome}."


def _format(trigger: Trigger, at: datetime) -> str:
    return format_datetime(at, trigger.zone)
