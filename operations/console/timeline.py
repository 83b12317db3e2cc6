"""The timeline page, which has a lane for each robot with its past jobs and its forecast."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from operations.console.forecast import forecast
from operations.console.simulation import PredictedJob
from orchestrator.access.caller import Caller, caller_of
from orchestrator.access.models import Role
from orchestrator.console import display
from robots.fleet import Fleet
from robots.models import Job, MaintenancePeriod, Robot
from triggers.schedule.models import ScheduleTrigger

HOUR = timedelta(hours=1)
COLUMN_COUNT = 400  # Bars that start in the same column are merged, which limits the size of the page.
TONES_BY_SEVERITY = ["plain", "good", "active", "planned", "warn", "bad"]
MAX_PAST_JOBS = 20_000
MAX_WARNINGS = 30


@dataclass(frozen=True)
class TimeRange:
    label: str
    hours_back: int
    hours_ahead: int
    hours_between_marks: int


TIME_RANGES = {
    "week": TimeRange("Next 7 days", hours_back=24, hours_ahead=168, hours_between_marks=24),
    "day": TimeRange("Next 24 hours", hours_back=6, hours_ahead=24, hours_between_marks=3),
    "hours": TimeRange("Next 3 hours", hours_back=1, hours_ahead=3, hours_between_marks=1),
}
DEFAULT_TIME_RANGE = "week"


@dataclass(frozen=True)
class Bar:
    # These two are in percent of the timeline's width.
    left: float
    width: float
    title: str
    tone: str = ""
    url: str = ""
    job_count: int = 1

    @property
    def style(self) -> str:
        return f"left: {self.left:.3f}%; width: {self.width:.3f}%"

    @property
    def tooltip(self) -> str:
        if self.job_count == 1:
            return self.title
        return f"{self.title} (and {self.job_count - 1} more)"


@dataclass(frozen=True)
class Lane:
    robot: Robot
    status: str
    job_bars: list[Bar]
    maintenance_bars: list[Bar]


class Canvas:
    """Converts times to positions, and collects the bars of each robot's jobs."""

    def __init__(self, start: datetime, end: datetime) -> None:
        self.start = start
        self.end = end
        # For each robot's id, this has the bar of each column.
        self._bars_by_robot: dict[int | None, dict[int, Bar]] = defaultdict(dict)

    def position(self, at: datetime) -> float:
        """Returns the distance from the left edge, from 0 to 100 percent."""
        fraction = (at - self.start) / (self.end - self.start)
        return min(100.0, max(0.0, 100 * fraction))

    def create_bar(self, start: datetime, end: datetime, title: str, tone: str = "", url: str = "") -> Bar:
        left = self.position(start)
        width = self.position(end) - left
        return Bar(left, width, f"{title}, {timezone.localtime(start):%a %H:%M}", tone, url)

    def add_job_bar(self, robot_id: int | None, bar: Bar) -> None:
        bars_by_column = self._bars_by_robot[robot_id]
        column = int(bar.left * COLUMN_COUNT / 100)
        if column in bars_by_column:
            bar = _merge_bars(bars_by_column[column], bar)
        bars_by_column[column] = bar

    def job_bars(self, robot_id: int) -> list[Bar]:
        return list(self._bars_by_robot[robot_id].values())


def _merge_bars(existing: Bar, new: Bar) -> Bar:
    """The merged bar has the tone, title and link of the more severe one, so that no failure is hidden."""
    most_severe = max(existing, new, key=lambda bar: TONES_BY_SEVERITY.index(bar.tone))
    width = max(existing.width, new.width)
    return replace(most_severe, left=existing.left, width=width, job_count=existing.job_count + 1)


def timeline(request: HttpRequest) -> HttpResponse:
    caller = caller_of(request)
    if not caller.may_anywhere(Role.VIEWER):
        raise PermissionDenied
    range_name = request.GET.get("view", "")
    if range_name not in TIME_RANGES:
        range_name = DEFAULT_TIME_RANGE
    time_range = TIME_RANGES[range_name]

    fleet = Fleet()
    canvas = Canvas(fleet.now - time_range.hours_back * HOUR, fleet.now + time_range.hours_ahead * HOUR)
    _draw_past_jobs(canvas, caller, fleet.now)
    prediction = forecast(_visible_schedules(caller), fleet, canvas.end)
    _draw_predicted_jobs(canvas, prediction.runs)
    return display.page(
        request,
        "operations/timeline.html",
        "Timeline",
        time_ranges=TIME_RANGES,
        chosen_range=range_name,
        marks=_axis_marks(canvas, time_range.hours_between_marks),
        now_position=canvas.position(fleet.now),
        lanes=_build_lanes(canvas, caller, fleet, prediction.maintenance_periods),
        left_out=prediction.left_out,
        warnings=_group_warnings(prediction.runs),
    )


def _visible_schedules(caller: Caller) -> list[ScheduleTrigger]:
    # A trigger whose last evaluation raised an error is left out, because it could break this page too.
    triggers = ScheduleTrigger.objects.filter(enabled=True, health__retry_evaluation_at=None)
    triggers = triggers.select_related(*ScheduleTrigger.state_parts, "process", "calendar")
    return list(caller.restrict(triggers).prefetch_related("robots").order_by("name"))


def _draw_past_jobs(canvas: Canvas, caller: Caller, now: datetime) -> None:
    # The limit on `created_at` keeps the query from reading the whole history.
    jobs = Job.objects.filter(created_at__gt=canvas.start - timedelta(days=1), started_at__isnull=False)
    jobs = caller.restrict(jobs.exclude(finished_at__lt=canvas.start)).order_by("-pk")
    rows = jobs.values_list("pk", "robot", "process_name", "status", "started_at", "finished_at")
    jobs_url = display.list_url(Job)
    for job_id, robot_id, process_name, status, started_at, finished_at in rows[:MAX_PAST_JOBS]:
        assert started_at
        title = f"{process_name}: {status}"
        url = f"{jobs_url}{job_id}/change/"
        bar = canvas.create_bar(started_at, finished_at or now, title, display.tone(status), url)
        canvas.add_job_bar(robot_id, bar)


def _draw_predicted_jobs(canvas: Canvas, jobs: list[PredictedJob]) -> None:
    # Each URL is built only once, because there may be thousands of jobs.
    triggers = {job.trigger for job in jobs}
    urls_by_trigger = {trigger.pk: trigger.get_absolute_url() for trigger in triggers}
    for job in jobs:
        if job.start is None or job.end is None or job.start >= canvas.end:
            continue
        title = job.trigger.name
        tone = "planned"
        if job.warning:
            title += f": {job.warning.removesuffix('.')}"
            tone = "warn"
        bar = canvas.create_bar(job.start, job.end, title, tone, urls_by_trigger[job.trigger.pk])
        canvas.add_job_bar(job.robot_id, bar)


def _build_lanes(canvas: Canvas, caller: Caller, fleet: Fleet, periods: list[MaintenancePeriod]) -> list[Lane]:
    visible_periods = [period for period in periods if period.is_trusted or caller.may(Role.VIEWER, period.folder_id)]
    lanes = []
    for robot in caller.restrict(Robot.objects.filter(pk__in=fleet.loads).order_by("name")):
        load = fleet.loads[robot.pk]
        maintenance_bars = []
        for period in visible_periods:
            if fleet.is_covered_by(period, load):
                end = period.ends_at or canvas.end
                maintenance_bars.append(canvas.create_bar(period.starts_at, end, f"Maintenance: {period.name}"))
        lanes.append(Lane(robot, fleet.status_of(load), canvas.job_bars(robot.pk), maintenance_bars))
    return lanes


def _axis_marks(canvas: Canvas, hours_between_marks: int) -> list[tuple[float, str]]:
    """Returns the position and the label of each mark. A mark at midnight is labelled with its day."""
    first_hour = timezone.localtime(canvas.start).replace(minute=0, second=0, microsecond=0)
    hour_count = (canvas.end - canvas.start) // HOUR
    marks = []
    for hours in range(1, hour_count + 1):
        at = first_hour + hours * HOUR
        if at.hour % hours_between_marks == 0:
            label = f"{at:%H:%M}" if at.hour else f"{at:%a} {at.day}"
            marks.append((canvas.position(at), label))
    return marks


def _group_warnings(jobs: list[PredictedJob]) -> list[tuple[PredictedJob, int]]:
    """For each trigger and warning, returns the first job that has the warning and the number of such jobs."""
    groups = defaultdict(list)
    for job in jobs:
        if job.warning:
            groups[job.trigger.pk, job.warning].append(job)
    warnings = [(group[0], len(group)) for group in groups.values()]
    return warnings[:MAX_WARNINGS]
