"""The dashboard, which shows the open incidents and what happened in a range of days."""

from datetime import date, datetime, time, timedelta
from typing import NamedTuple

from django.core.exceptions import ValidationError
from django.db.models import F, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils import timezone

from operations.console.chart import chart_panel
from operations.incidents.groups import Group, open_groups
from orchestrator.access.caller import Caller, caller_of, folder_id_of
from orchestrator.access.models import Role
from orchestrator.console import display
from orchestrator.console.scoped import Panel
from orchestrator.incidents.models import Incident, IncidentStatus
from orchestrator.times.notation import parse_date
from orchestrator.times.wallclock import first_instant
from robots.admin.job_panel import LARGE_JOB_FIELDS, job_panel
from robots.models import Job, Status
from triggers.console.events import event_panel
from triggers.console.overview import load_overviews
from triggers.engine.events import Event, Outcome
from triggers.engine.models import Trigger
from triggers.engine.retrying import describe_work_under_way

# The buttons that choose a range, by its number of days. Each of these ranges ends today.
RANGE_LABELS = {1: "Today", 7: "7 days", 30: "30 days"}
DEFAULT_DAYS = 7
MAX_DAYS = 92
MAX_PANEL_ROWS = 8


class IncidentRow(NamedTuple):
    group: Group
    url: str
    under_way: str
    may_act: bool


def dashboard(request: HttpRequest) -> HttpResponse:
    caller = caller_of(request)
    if not caller.may_anywhere(Role.VIEWER):
        return redirect("admin:launcher")

    days = _chosen_days(request)
    start = _start_of_day(days[0])
    end = _start_of_day(days[-1] + timedelta(days=1))
    events = caller.restrict(Event.objects.filter(at__gte=start, at__lt=end))
    jobs = caller.restrict(Job.objects.filter(created_at__gte=start, created_at__lt=end))
    panels = [
        chart_panel(events, days),
        _active_triggers_panel(caller),
        _latest_jobs_panel("Triggered jobs", jobs.exclude(origin=""), display.list_url(Job)),
        _process_errors_panel(jobs),
        _trigger_errors_panel(events),
    ]
    groups, unlisted = open_groups(caller)
    ends_today = days[-1] == timezone.localdate()
    return display.page(
        request,
        "operations/dashboard.html",
        "Dashboard",
        incident_rows=_incident_rows(groups, caller),
        unlisted_incidents=unlisted,
        incidents_url=display.list_url(Incident, status__exact=IncidentStatus.OPEN),
        range_labels=RANGE_LABELS,
        chosen_range=len(days) if ends_today else None,
        first_day=days[0],
        last_day=days[-1],
        panels=panels,
    )


def _incident_rows(groups: list[Group], caller: Caller) -> list[IncidentRow]:
    under_way = describe_work_under_way([group.latest for group in groups])
    rows = []
    for group in groups:
        url = group.latest.get_absolute_url()
        if group.size > 1:
            url = display.list_url(Incident, status__exact=IncidentStatus.OPEN, cause=group.latest.cause)
        may_act = caller.may(Role.OPERATOR, folder_id_of(group.latest))
        rows.append(IncidentRow(group, url, under_way.get(group.latest.pk, ""), may_act))
    return rows


def _chosen_days(request: HttpRequest) -> list[date]:
    """Returns the days to show, oldest first. Of a range that is too long, it keeps the end."""
    try:
        first_day, last_day = sorted([parse_date(request.GET["from"]), parse_date(request.GET["to"])])
    except (KeyError, ValidationError):
        last_day = timezone.localdate()
        day_count = _chosen_range(request)
    else:
        day_count = min((last_day - first_day).days + 1, MAX_DAYS)
    return [last_day - timedelta(days=days_back) for days_back in reversed(range(day_count))]


def _chosen_range(request: HttpRequest) -> int:
    for day_count in RANGE_LABELS:
        if request.GET.get("days") == str(day_count):
            return day_count
    return DEFAULT_DAYS


def _start_of_day(day: date) -> datetime:
    return first_instant(datetime.combine(day, time.min), timezone.get_current_timezone())


def _active_triggers_panel(caller: Caller) -> Panel:
    triggers = caller.restrict(Trigger.objects.filter(enabled=True, health__failure="", timer__is_exhausted=False))
    triggers = triggers.order_by(F("totals__last_run").desc(nulls_last=True), "name")
    context = {"overviews": load_overviews(list(triggers[:MAX_PANEL_ROWS]))}
    return Panel("Active triggers", "operations/active_triggers.html", context, display.list_url(Trigger))


def _latest_jobs_panel(title: str, jobs: QuerySet[Job], more_url: str) -> Panel:
    latest_jobs = list(jobs.defer(*LARGE_JOB_FIELDS).order_by("-pk")[:MAX_PANEL_ROWS])
    event_urls = {}
    for event in Event.objects.filter(job__in=latest_jobs).only("job"):
        assert event.job_id
        event_urls[event.job_id] = event.get_absolute_url()
    return job_panel(title, latest_jobs, more_url, event_urls)


def _process_errors_panel(jobs: QuerySet[Job]) -> Panel:
    # A job that could not start is left out, because its event is listed as a trigger error.
    failed_jobs = jobs.filter(status__in=[Status.FAILED, Status.INTERRUPTED, Status.LOST], could_not_start=False)
    return _latest_jobs_panel("Process errors", failed_jobs, display.list_url(Job, status__exact=Status.FAILED))


def _trigger_errors_panel(events: QuerySet[Event]) -> Panel:
    return event_panel(
        "Trigger errors and misfires",
        events.filter(Q(outcome=Outcome.FAILED) | Q(is_misfire=True)),
        display.list_url(Event, outcome__exact=Outcome.FAILED),
        shows_trigger=True,
        limit=MAX_PANEL_ROWS,
    )
