from collections import Counter
from datetime import date, datetime, time, timedelta
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import Count, F, Q, QuerySet
from django.db.models.functions import TruncDate
from django.http import HttpRequest
from django.shortcuts import redirect
from django.utils import timezone

from operations.console.incidents import open_incidents
from orchestrator.access.caller import caller_of
from orchestrator.access.models import Role
from orchestrator.console import display
from orchestrator.console.scoped import Panel
from orchestrator.times.notation import parse_date
from orchestrator.times.wallclock import first_instant
from robots.admin.jobs import HEAVY
from robots.fleet import explain_pending
from robots.models import Job, Status
from triggers.console.events import event_panel
from triggers.console.triggers import with_display
from triggers.engine.events import REPORTED_OUTCOMES, Event, Outcome, reported_outcome
from triggers.engine.models import Trigger

RANGES = {1: "Today", 7: "7 days", 30: "30 days"}
LONGEST_RANGE = 92
ROWS = 8


def _chosen_days(request: HttpRequest) -> list[date]:
    today = timezone.localdate()
    try:
        first, last = sorted(parse_date(request.GET[name]) for name in ("from", "to"))
    except (KeyError, ValidationError):
        length = next((days for days in RANGES if str(days) == request.GET.get("days")), 7)
        first, last = today - timedelta(days=length - 1), today
    return [last - timedelta(days=n) for n in reversed(range(min((last - first).days + 1, LONGEST_RANGE)))]


def _chart(events: QuerySet[Event], days: list[date]) -> dict[str, Any]:
    rows = events.annotate(day=TruncDate("at")).values_list("day", "outcome").annotate(Count("pk"))
    counts: Counter[tuple[date, str]] = Counter()
    for day, outcome, count in rows:
        counts[day, reported_outcome(outcome)] += count
    totals = {day: sum(counts[day, outcome] for outcome in REPORTED_OUTCOMES) for day in days}
    highest, labelled = max(1, *totals.values()), days[:: -(len(days) // 8 + 1)]
    bars = [
        {
            "day": day,
            "total": totals[day],
            "is_labelled": day in labelled,
            "parts": [
                (name, counts[day, name], 100 * counts[day, name] / highest)
                for name in REPORTED_OUTCOMES
                if counts[day, name]
            ],
        }
        for day in days
    ]
    return {"bars": bars, "legend": [(name, sum(counts[day, name] for day in days)) for name in REPORTED_OUTCOMES]}


def _jobs(title: str, jobs: QuerySet[Job], more_url: str) -> Panel:
    latest: list[Any] = list(jobs.defer(*HEAVY).order_by("-pk")[:ROWS])
    explain_pending(latest)
    behind = {
        event.job_id: event for event in Event.objects.filter(job__in=[job.pk for job in latest]).only("job", "title")
    }
    for job in latest:
        job.event = behind.get(job.pk)
    return Panel(title, "robots/jobs.html", {"jobs": latest}, more_url)


def dashboard(request: HttpRequest) -> Any:
    caller, days = caller_of(request), _chosen_days(request)
    if not caller.may_anywhere(Role.VIEWER):
        return redirect("admin:launcher")
    zone = timezone.get_current_timezone()
    start, end = (
        first_instant(datetime.combine(day, time.min), zone) for day in (days[0], days[-1] + timedelta(days=1))
    )
    events = caller.restrict(Event.objects.filter(at__gte=start, at__lt=end))
    jobs = caller.restrict(Job.objects.filter(created_at__gte=start, created_at__lt=end))
    active = caller.restrict(Trigger.objects.filter(enabled=True, health__failure="", timer__is_exhausted=False))
    recent_first = active.order_by(F("totals__last_run").desc(nulls_last=True), "name")
    errors = jobs.filter(status__in=[Status.FAILED, Status.INTERRUPTED, Status.LOST], could_not_start=False)
    troubled = events.filter(Q(outcome=Outcome.FAILED) | Q(is_misfire=True))
    panels = [
        Panel("Events by day", "operations/chart.html", _chart(events, days), display.list_url(Event)),
        Panel(
            "Active triggers",
            "operations/active.html",
            {"triggers": with_display(list(recent_first[:ROWS]))},
            display.list_url(Trigger),
        ),
        _jobs("Triggered jobs", jobs.exclude(origin=""), display.list_url(Job)),
        _jobs("Process errors", errors, display.list_url(Job, status__exact=Status.FAILED)),
        event_panel(
            "Trigger errors and misfires",
            troubled,
            display.list_url(Event, outcome__exact=Outcome.FAILED),
            with_trigger=True,
            limit=ROWS,
        ),
    ]
    chosen = len(days) if days[-1] == timezone.localdate() else 0
    context = {
        "concerns": list(open_incidents(caller)),
        "ranges": RANGES,
        "chosen": chosen,
        "first": days[0],
        "last": days[-1],
    }
    return display.page(request, "operations/dashboard.html", "Dashboard", panels=panels, **context)
