"""Answers what the robots' app asks about the jobs that triggers have created."""

from collections.abc import Collection
from datetime import datetime
from typing import Any

from orchestrator.access.caller import Caller
from orchestrator.incidents.models import Channel
from robots.models import Job
from triggers.engine.events import EventFile
from triggers.engine.models import ORIGIN_PREFIX, Trigger


def _id_of(origin: str) -> int:
    return int(origin.removeprefix(ORIGIN_PREFIX))


def trigger_of(origin: str) -> Trigger | None:
    found = Trigger.objects.filter(pk=_id_of(origin)).first() if origin else None
    return found.specific() if found else None


class TriggerOrigins:
    def closed(self, origins: Collection[str], now: datetime) -> dict[str, str]:
        triggers = Trigger.objects.filter(pk__in=map(_id_of, origins)).select_related("calendar")
        closed = {}
        for trigger in triggers:
            try:
                closed[trigger.origin] = trigger.opening.why_closed(now)
            except Exception as error:  # It holds its own jobs, not the dispatcher.
                closed[trigger.origin] = f"Its trigger's hours cannot be evaluated: {error}"
        return closed

    def events_of(self, job: Job) -> list[dict[str, Any]]:
        events = list(job.events.order_by("at", "pk")) if job.origin else []
        files: dict[int, list[dict[str, Any]]] = {event.pk: [] for event in events}
        if with_data := [event for event in events if event.data]:
            for file in EventFile.objects.filter(event__in=with_data).select_related("blob").order_by("pk"):
                files[file.event_id].append(
                    {"name": file.name, "role": file.role, "blob": file.blob_id, "sha256": file.blob.sha256}
                )
        return [
            {"key": event.key, "kind": event.kind, "at": event.at, "data": event.data, "files": files[event.pk]}
            for event in events
        ]

    def has_file(self, job: Job, blob_id: int) -> bool:
        return EventFile.objects.filter(blob=blob_id, event__job=job).exists()

    def channels_of(self, origin: str) -> list[Channel]:
        if not origin:
            return []
        links = Trigger.notify.through.objects.filter(trigger=_id_of(origin))
        return list(Channel.objects.filter(pk__in=links.values("channel")))

    def links_for(self, job: Job, caller: Caller) -> list[tuple[str, Any]]:
        triggers = caller.restrict(Trigger.objects.filter(pk=_id_of(job.origin))) if job.origin else []
        events = caller.restrict(job.events.defer("data"))[:10]
        return [*(("Trigger", trigger) for trigger in triggers), *(("Event", event) for event in events)]

    def run_again(self, job: Job, caller: Caller) -> list[Any]:
        from triggers.engine import actions

        while successor := job.successors.order_by("pk").last():
            job = successor
        return [actions.replay(event, caller) for event in job.events.all() if event.trigger_id]
