"""From a reference, a subject or a file name to all that happened to it."""

from typing import Any

from django.core.exceptions import PermissionDenied
from django.db.models import Prefetch, Q
from django.http import HttpRequest

from orchestrator.access.caller import caller_of
from orchestrator.access.models import Role
from orchestrator.config.fields import clean_name
from orchestrator.console import display
from queues.models import Attempt, Item
from triggers.console.events import for_table
from triggers.engine.events import Event, EventFile

MOST = 20


def trace(request: HttpRequest) -> Any:
    caller, text = caller_of(request), clean_name(request.GET.get("q", ""))[:200]
    if not caller.may_anywhere(Role.VIEWER):
        raise PermissionDenied
    stories: list[dict[str, Any]] = []
    if text:
        with_file = EventFile.objects.filter(name__icontains=text, role="").values("event")
        found = Event.objects.filter(Q(title__icontains=text) | Q(key=text) | Q(pk__in=with_file)).exclude(kind="queue")
        events = list(for_table(caller.restrict(found))[:MOST])
        wanted = Q(reference__icontains=text) | Q(pk__in=[event.item_id for event in events if event.item_id])
        attempts = Prefetch("attempts", Attempt.objects.select_related("job").order_by("pk"))
        behind = Prefetch("events", for_table(caller.restrict(Event.objects.all())))
        items = (
            caller.restrict(Item.objects.filter(wanted))
            .select_related("queue", "job")
            .prefetch_related(attempts, behind)
        )
        stories = [
            {"at": item.created_at, "item": item, "event": next(iter(item.events.all()), None)}
            for item in items.order_by("-pk")[:MOST]
        ]
        told = {story["event"] for story in stories}
        stories += ({"at": event.at, "event": event} for event in events if event not in told)
    stories.sort(key=lambda story: story["at"], reverse=True)
    return display.page(
        request, "operations/trace.html", "Trace", text=text, stories=stories[:MOST], has_more=len(stories) >= MOST
    )
