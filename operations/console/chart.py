"""The dashboard's bar chart of events, by day and outcome."""

from collections import Counter
from dataclasses import dataclass
from datetime import date

from django.db.models import Count, QuerySet
from django.db.models.functions import TruncDate

from orchestrator.console import display
from orchestrator.console.scoped import Panel
from triggers.engine.events import REPORTED_OUTCOMES, Event, reported_outcome

MAX_DATE_LABELS = 8


@dataclass(frozen=True)
class Segment:
    """The part of a bar that stands for one outcome."""

    outcome: str
    count: int
    height: float  # In percent of the highest bar.


@dataclass(frozen=True)
class DayBar:
    day: date
    has_label: bool
    segments: list[Segment]

    @property
    def description(self) -> str:
        if not self.segments:
            return "no events"
        return ", ".join(f"{segment.count} {segment.outcome}" for segment in self.segments)


def chart_panel(events: QuerySet[Event], days: list[date]) -> Panel:
    counts_by_day = _count_outcomes(events, days)
    highest_total = max(counts.total() for counts in counts_by_day.values())
    # The labels are counted back from the last day, so that it always has one.
    label_step = len(days) // MAX_DATE_LABELS + 1
    labelled_days = days[::-label_step]

    bars = []
    totals: Counter[str] = Counter()
    for day, counts in counts_by_day.items():
        segments = []
        for outcome in REPORTED_OUTCOMES:
            count = counts[outcome]
            if count:
                segments.append(Segment(outcome, count, height=100 * count / highest_total))
        bars.append(DayBar(day, has_label=day in labelled_days, segments=segments))
        totals.update(counts)

    legend = [(outcome, totals[outcome]) for outcome in REPORTED_OUTCOMES]
    context = {"bars": bars, "legend": legend}
    return Panel("Events by day", "operations/chart.html", context, display.list_url(Event))


def _count_outcomes(events: QuerySet[Event], days: list[date]) -> dict[date, Counter[str]]:
    counts_by_day: dict[date, Counter[str]] = {day: Counter() for day in days}
    rows = events.annotate(day=TruncDate("at")).values_list("day", "outcome").annotate(Count("pk"))
    for day, outcome, count in rows:
        if day in counts_by_day:
            counts_by_day[day][reported_outcome(outcome)] += count
    return counts_by_day
