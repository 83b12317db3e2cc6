"""The trace page, which finds the event, item and jobs that belong to a reference, a subject or a file name."""

from dataclasses import dataclass
from datetime import datetime

from django.core.exceptions import PermissionDenied
from django.db.models import Prefetch, Q
from django.http import HttpRequest, HttpResponse

from orchestrator.access.caller import Caller, caller_of
from orchestrator.access.models import Role
from orchestrator.config.fields import clean_name
from orchestrator.console import display
from queues.models import Attempt, Item
from triggers.console.events import select_for_table
from triggers.engine.events import Event, EventFile

MAX_RESULTS = 20
MAX_SEARCH_LENGTH = 200


@dataclass(frozen=True)
class SearchResult:
    """An event, an item, or an item together with its latest event."""

    at: datetime
    event: Event | None
    item: Item | None


def trace(request: HttpRequest) -> HttpResponse:
    caller = caller_of(request)
    if not caller.may_anywhere(Role.VIEWER):
        raise PermissionDenied
    search_text = clean_name(request.GET.get("q", ""))[:MAX_SEARCH_LENGTH]
    results = _search(caller, search_text) if search_text else []
    return display.page(
        request,
        "operations/trace.html",
        "Trace",
        search_text=search_text,
        results=results[:MAX_RESULTS],
        may_have_more=len(results) >= MAX_RESULTS,
    )


def _search(caller: Caller, text: str) -> list[SearchResult]:
    """Returns the newest results first."""
    events = _find_events(caller, text)
    results = []
    for item in _find_items(caller, text, events):
        item_events = list(item.events.all())
        latest_event = item_events[0] if item_events else None
        results.append(SearchResult(item.created_at, latest_event, item))

    events_with_item = {result.event for result in results}
    for event in events:
        if event not in events_with_item:
            results.append(SearchResult(event.at, event, item=None))
    return sorted(results, key=lambda result: result.at, reverse=True)


def _find_events(caller: Caller, text: str) -> list[Event]:
    ids_by_file_name = EventFile.objects.filter(name__icontains=text, role="").values("event")
    matches = Q(title__icontains=text) | Q(key=text) | Q(pk__in=ids_by_file_name)
    # The events of a queue trigger are left out, because they are not about any one item.
    events = Event.objects.filter(matches).exclude(kind="queue")
    return list(select_for_table(caller.restrict(events))[:MAX_RESULTS])


def _find_items(caller: Caller, text: str, events: list[Event]) -> list[Item]:
    """Returns the items whose reference contains the text, and those that the events added."""
    ids_from_events = [event.item_id for event in events if event.item_id]
    items = caller.restrict(Item.objects.filter(Q(reference__icontains=text) | Q(pk__in=ids_from_events)))
    items = items.select_related("queue", "job").prefetch_related(
        Prefetch("attempts", Attempt.objects.select_related("job").order_by("pk")),
        Prefetch("events", select_for_table(caller.restrict(Event.objects.all()))),
    )
    return list(items.order_by("-pk")[:MAX_RESULTS])
