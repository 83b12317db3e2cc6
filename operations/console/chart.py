"""The dashboard's bar chart of events, by day and outcome."""

from collections import Counter
from dataclasses import dataclass
from datetime import timedelta
from math import ceil

from django.db.models import Count, QuerySet
from django.db.models.functions import TruncDate

from orchestrator.console import display
from orchestrator.console.day_range import DayRange
from orchestrator.console.scoped import Panel
from triggers.engine.events import REPORTED_OUTCOMES, Event, reported_outcome

MAX_DATE_LABELS = 8
MAX_BARS = 92  # In a longer range, each bar stands for several days.


@dataclass(frozen=True)
class Segment:
    """The part of a bar that stands for one outcome."""

    outcome: str
    count: int
    height: float  # In percent of the highest bar.


@dataclass(frozen=True)
class DayBar:
    days: DayRange
    has_label: bool
    segments: list[Segment]

    @property
    def description(self) -> str:
        if not self.segments:
            return "no events"
        return ", ".join(f"{segment.count} {segment.outcome}" for segment in self.segments)


def chart_panel(events: QuerySet[Event], days: DayRange) -> Panel:
    days_per_bar = ceil(days.day_count / MAX_BARS)
    counts_by_bar = _count_outcomes(events, days, days_per_bar)
    highest_total = max(counts.total() for counts in counts_by_bar.values())
    # The labels are counted back from the last bar, so that it always has one.
    label_step = len(counts_by_bar) // MAX_DATE_LABELS + 1
    labelled = list(counts_by_bar)[::-label_step]

    bars = []
    totals: Counter[str] = Counter()
    for days_of_bar, counts in counts_by_bar.items():
        segments = []
        for outcome in REPORTED_OUTCOMES:
            count = counts[outcome]
            if count:
                segments.append(Segment(outcome, count, height=100 * count / highest_total))
        bars.append(DayBar(days_of_bar, has_label=days_of_bar in labelled, segments=segments))
        totals.update(counts)

    legend = [(outcome, totals[outcome]) for outcome in REPORTED_OUTCOMES]
    context = {"bars": bars, "legend": legend}
    title = "Events by day" if days_per_bar == 1 else f"Events, {days_per_bar} days to a bar"
    return Panel(title, "operations/chart.html", context, display.list_url(Event, days=days))


def _count_outcomes(events: QuerySet[Event], days: DayRange, days_per_bar: int) -> dict[DayRange, Counter[str]]:
    ranges = []
    for offset in range(0, days.day_count, days_per_bar):
        first = days.first + timedelta(days=offset)
        ranges.append(DayRange(first, min(days.last, first + timedelta(days=days_per_bar - 1))))
    counts_by_bar: dict[DayRange, Counter[str]] = {each: Counter() for each in ranges}
    rows = events.annotate(day=TruncDate("at")).values_list("day", "outcome").annotate(Count("pk"))
    for day, outcome, count in rows:
        if days.first <= day <= days.last:
            counts_by_bar[ranges[(day - days.first).days // days_per_bar]][reported_outcome(outcome)] += count
    return counts_by_bar
