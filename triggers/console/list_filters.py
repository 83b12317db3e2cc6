"""Filters of the lists of jobs and events. The dashboard selects its rows by the same conditions, and links here."""

from typing import ClassVar

from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest

from orchestrator.console.day_range import DayRange, DayRangeFilter
from orchestrator.console.typevars import M
from robots.models import Status
from triggers.engine.events import Outcome


class JobDaysFilter(DayRangeFilter):
    @staticmethod
    def condition(days: DayRange) -> Q:
        return days.includes("created_at")


class EventDaysFilter(DayRangeFilter):
    @staticmethod
    def condition(days: DayRange) -> Q:
        return days.includes("at")


class SelectionFilter(admin.SimpleListFilter):
    title = "show"
    parameter_name = "show"
    # For each value of the parameter, this has the label and the condition.
    selections: ClassVar[dict[str, tuple[str, Q]]]

    def lookups(self, request: HttpRequest, model_admin: object) -> list[tuple[str, str]]:
        return [(name, label) for name, (label, _) in self.selections.items()]

    def queryset(self, request: HttpRequest, queryset: QuerySet[M]) -> QuerySet[M]:
        chosen = self.value()
        if chosen not in self.selections:
            return queryset
        _, condition = self.selections[chosen]
        return queryset.filter(condition)


class JobSelectionFilter(SelectionFilter):
    selections = {
        "triggered": ("Triggered jobs", ~Q(origin="")),
        # A job that could not start is left out, because its event is listed as a trigger error.
        "errors": (
            "Process errors",
            Q(status__in=[Status.FAILED, Status.INTERRUPTED, Status.LOST], could_not_start=False),
        ),
    }


class EventSelectionFilter(SelectionFilter):
    selections = {"errors": ("Trigger errors and misfires", Q(outcome=Outcome.FAILED) | Q(is_misfire=True))}
