"""A lane for each robot, with its past jobs and its forecast."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.core.exceptions import PermissionDenied
from django.http import HttpRequest
from django.utils import timezone

from operations.console.forecast import Run, forecast
from orchestrator.access.caller import caller_of
from orchestrator.access.models import Role
from orchestrator.console import display
from robots.fleet import Fleet
from robots.models import Job, Robot
from triggers.schedule.models import ScheduleTrigger

# Hours back, hours ahead, and hours between the marks.
VIEWS = {"week": ("Next 7 days", 24, 168, 24), "day": ("Next 24 hours", 6, 24, 3), "hours": ("Next 3 hours", 1, 3, 1)}
COLUMNS = 400  # Bars that fall in one are drawn as one, the worst of them.
SEVERITY = ["plain", "good", "active", "planned", "warn", "bad"]
MAX_PAST_JOBS = 20_000
MAX_WARNINGS = 30


@dataclass
class Bar:
    left: float
    width: float
    tone: str
    title: str
    url: str = ""
    count: int = 1


class Canvas:
    def __init__(self, start: datetime, end: datetime) -> None:
        self.start, self.end = start, end
        self.lanes: dict[Any, dict[int, Bar]] = defaultdict(dict)

    def percent(self, at: datetime) -> float:
        return min(100.0, max(0.0, 100 * ((at - self.start) / (self.end - self.start))))

    def bar(self, start: datetime, end: datetime, tone: str, title: str, url: str = "") -> Bar:
        label = f"{title}, {timezone.localtime(start):%a %H:%M}"
        return Bar(self.percent(start), self.percent(end) - self.percent(start), tone, label, url)

    def draw(self, robot_id: int | None, bar: Bar) -> None:
        lane, column = self.lanes[robot_id], int(bar.left * COLUMNS / 100)
        if other := lane.get(column):
            worst = max(other, bar, key=lambda each: SEVERITY.index(each.tone))
            bar = Bar(other.left, max(other.width, bar.width), worst.tone, worst.title, worst.url, other.count + 1)
        lane[column] = bar


def timeline(request: HttpRequest) -> Any:
    caller, fleet = caller_of(request), Fleet()
    if not caller.may_anywhere(Role.VIEWER):
        raise PermissionDenied
    view = request.GET.get("view", "") if request.GET.get("view") in VIEWS else "week"
    _, back, ahead, step = VIEWS[view]
    canvas = Canvas(fleet.now - timedelta(hours=back), fleet.now + timedelta(hours=ahead))
    past = Job.objects.filter(created_at__gt=canvas.start - timedelta(days=1), started_at__isnull=False).exclude(
        finished_at__lt=canvas.start
    )
    jobs_url = display.list_url(Job)
    for job in (
        caller.restrict(past)
        .order_by("-pk")
        .values("pk", "robot", "process_name", "status", "started_at", "finished_at")[:MAX_PAST_JOBS]
    ):
        title, url = f"{job['process_name']}: {job['status']}", f"{jobs_url}{job['pk']}/change/"
        assert job["started_at"]
        canvas.draw(
            job["robot"],
            canvas.bar(job["started_at"], job["finished_at"] or fleet.now, display.tone(job["status"]), title, url),
        )
    schedules = ScheduleTrigger.objects.filter(enabled=True, health__retry_evaluation_at=None).select_related(
        *ScheduleTrigger.state_parts, "process", "calendar"
    )
    future = forecast(caller.restrict(schedules).prefetch_related("robots").order_by("name"), fleet, canvas.end)
    urls = {trigger.pk: trigger.get_absolute_url() for trigger in {run.trigger for run in future.runs}}
    for run in future.runs:
        if run.start and run.end and run.start < canvas.end:
            title = f"{run.trigger.name}{f': {run.warning[:-1]}' if run.warning else ''}"
            canvas.draw(
                run.robot_id,
                canvas.bar(run.start, run.end, "warn" if run.warning else "planned", title, urls[run.trigger.pk]),
            )
    holds = [hold for hold in future.holds if hold.is_trusted or caller.may(Role.VIEWER, hold.folder_id)]
    lanes = [
        {
            "robot": robot,
            "status": fleet.status_of(member := fleet.loads[robot.pk]),
            "bars": canvas.lanes[robot.pk].values(),
            "holds": [
                canvas.bar(h.starts_at, h.ends_at or canvas.end, "hold", f"Maintenance: {h.name}")
                for h in holds
                if fleet.is_covered_by(h, member)
            ],
        }
        for robot in caller.restrict(Robot.objects.filter(pk__in=fleet.loads).order_by("name"))
    ]
    context = {
        "views": VIEWS,
        "view": view,
        "lanes": lanes,
        "left_out": future.left_out,
        "now": canvas.percent(fleet.now),
    }
    return display.page(
        request,
        "operations/timeline.html",
        "Timeline",
        marks=_marks(canvas, step),
        warnings=_warnings(future.runs),
        **context,
    )


def _marks(canvas: Canvas, step: int) -> list[tuple[float, str]]:
    first = timezone.localtime(canvas.start).replace(minute=0, second=0, microsecond=0)
    hours = (first + timedelta(hours=n) for n in range(1, int((canvas.end - canvas.start) / timedelta(hours=1)) + 1))
    return [
        (canvas.percent(at), f"{at:%H:%M}" if at.hour else f"{at:%a} {at.day}") for at in hours if at.hour % step == 0
    ]


def _warnings(runs: list[Run]) -> list[tuple[Run, int]]:
    """The first of each trigger's, with how often it comes."""
    alike = defaultdict(list)
    for run in (run for run in runs if run.warning):
        alike[run.trigger.pk, run.warning].append(run)
    return [(same[0], len(same)) for same in alike.values()][:MAX_WARNINGS]
