"""Why is it not running, and why did it not run then? From the gates themselves and the recorded events."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import Count, Q
from django.utils import timezone

from orchestrator.services.heartbeat import ServiceHeartbeat
from orchestrator.text.words import pluralize
from orchestrator.times.notation import format_datetime
from robots.fleet import Fleet, explain_pending
from robots.models import ACTIVE
from triggers.engine import admission, status
from triggers.engine.events import Event, Outcome
from triggers.engine.load import Load
from triggers.engine.models import Trigger

MINUTE = timedelta(minutes=1)
MOST = 5


def explain(trigger: Trigger, at: datetime | None = None) -> list[str]:
    """Sentences, the most telling first. Times are in the trigger's zone."""
    if at is None:
        return list(dict.fromkeys(_now(trigger)))
    return list(_recorded(trigger, at)) or list(_unrecorded(trigger, at))


def _when(trigger: Trigger, at: datetime) -> str:
    return format_datetime(at, trigger.zone)


def _now(trigger: Trigger) -> Iterator[str]:
    now, [shown] = timezone.now(), status.run_time_state([trigger])
    if not ServiceHeartbeat.is_alive(ServiceHeartbeat.SCHEDULER):
        last = ServiceHeartbeat.last(ServiceHeartbeat.SCHEDULER)
        yield f"The scheduler is not running{f': its last tick was at {_when(trigger, last)}' if last else ''}."
    for rest in trigger.pauses.filter(ended_at=None) if not trigger.enabled else ():
        yield rest.in_words(trigger.zone)
    if trigger.state.put_off_until:
        yield trigger.state.last_error
        return
    fleet, job = Fleet(now), trigger.new_job(now) if trigger.process_id else None
    shut = admission.shut_gate(trigger, Load(fleet, [trigger]).situation(trigger, job), now)
    if shut and trigger.enabled:
        yield shut.reason
    explain_pending(jobs := list(trigger.jobs.filter(status__in=ACTIVE).order_by("pk")[:MOST]))
    for each in jobs:
        where = f" on {each.robot_name}" if each.started_at else ""
        yield f"Job {each.pk} is {each.status}{where}. {each.reason}".strip()
    if job and not jobs and (problem := fleet.why_unstartable(job) or fleet.why_no_robot(job)):
        yield problem
    yield from _open_events(trigger)
    if shown["last_error"] and not trigger.state.failure:
        yield f"Its last error: {shown['last_error']}"
    if trigger.state.is_backing_off and trigger.state.back_off_until:
        yield f"Its last jobs got nowhere, so the next is put off until {_when(trigger, trigger.state.back_off_until)}."
    if shown["next_run"]:
        overdue = ", which is overdue" if shown["overdue"] else ""
        zone = "" if trigger.timezone == settings.TIME_ZONE else f" ({trigger.timezone})"
        yield f"Its next firing is at {_when(trigger, shown['next_run'])}{zone}{overdue}."
    elif trigger.state.is_exhausted:
        yield "It is completed: it has nothing more to do."
    elif not shut and not jobs:
        yield trigger.source.why_idle(trigger)
    if shown["last_good_poll"]:
        yield f"Its last good poll was at {_when(trigger, shown['last_good_poll'])}."


def _open_events(trigger: Trigger) -> Iterator[str]:
    waiting = trigger.events.filter(outcome=Outcome.WAITING).values_list("reason").annotate(Count("pk"))
    yield from (f"{pluralize(count, 'event')} waiting. {reason}" for reason, count in waiting.order_by("reason")[:MOST])
    for event in trigger.open_events.filter(outcome=Outcome.FAILED).defer("data").order_by("due_at")[:MOST]:
        assert event.due_at
        yield f"{event.reason} The next attempt is at {_when(trigger, event.due_at)}."


def _recorded(trigger: Trigger, at: datetime) -> Iterator[str]:
    """People name a minute, unless they give the second."""
    width = timedelta(seconds=1) if at.second and trigger.source.is_clock else MINUTE
    covering = Q(at__gte=at, at__lt=at + width)
    if _is_a_firing(trigger, at):
        covering |= Q(at__lte=at, until__gte=at) | Q(key=f"day-off:{trigger.opening.day_of(at)}")
    for event in trigger.events.filter(covering).defer("data").select_related("job").order_by("at", "pk")[:MOST]:
        yield _story(trigger, event)


def _is_a_firing(trigger: Trigger, at: datetime) -> bool:
    timetable = getattr(trigger, "timetable", None)
    return timetable is not None and any(
        timetable.ranges(at - timedelta(microseconds=1), at + MINUTE - timedelta(seconds=1))
    )


def _story(trigger: Trigger, event: Event) -> str:
    story = f"The event at {_when(trigger, event.at)} is {event.outcome}. {event.explanation}"
    if job := event.job:
        explain_pending([job])
        began = f" It started at {_when(trigger, job.started_at)} on {job.robot_name}." if job.started_at else ""
        story += f" Job {job.pk} is {job.status}.{began} {job.reason if job.reason not in story else ''}"
    return story.strip()


def _unrecorded(trigger: Trigger, at: datetime) -> Iterator[str]:
    """No event says, so this is judged by its settings as they are now."""
    is_past = at <= timezone.now()
    pauses = trigger.pauses.filter(Q(ended_at=None) | Q(ended_at__gt=at), started_at__lte=at).exclude(until__lte=at)
    if (kept := settings.KEEP["EVENTS"]) and at < timezone.now() - kept:
        yield f"Nothing is recorded. Events are kept for {kept.days} days."
    elif rest := pauses.first():
        yield rest.in_words(trigger.zone)
    elif reason := trigger.why_outside_period(at) or trigger.opening.why_closed(at):
        yield reason
        moves_to = getattr(trigger, "on_day_off", "")
        if moves_to in {"next", "previous"} and trigger.opening.why_off(at.astimezone(trigger.zone).date()):
            yield f"A firing on a day off is moved to the {moves_to} working day."
    elif (timetable := getattr(trigger, "timetable", None)) is None:
        hold = Fleet(at).holds[:1] if is_past else []
        yield from (each.notice for each in hold if each.is_whole_server)
        yield f"Nothing came in the minute from {_when(trigger, at)}." if is_past else "No gate would be shut then."
    elif not _is_a_firing(trigger, at):
        following = next(timetable.job_times(at), None)
        yield f"Its schedule has no firing at {_when(trigger, at)}. It is: {trigger.source.describe(trigger)}."
        yield f"The first one after that is at {_when(trigger, following)}." if following else "There is none later."
    elif not is_past:
        yield trigger.why_inactive() or f"It is due at {_when(trigger, at)}."
    elif trigger.state.next_due and trigger.state.next_due < at + MINUTE:
        yield "It is due, but the scheduler has not come to it yet."
        yield from _now(trigger)
    elif trigger.is_over and trigger.state.last_run and trigger.state.last_run < at:
        yield trigger.why_inactive() or "The trigger was completed."
    else:
        yield "Nothing is recorded for that firing. The schedule has changed since."
    if is_past and (earlier := trigger.events.filter(at__lt=at).defer("data").order_by("-at").first()):
        yield f"Its last event before then was at {_when(trigger, earlier.at)}, and is {earlier.outcome}."
