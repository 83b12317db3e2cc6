"""Django finds an app's models here. Each is defined beside the code that it serves."""

from triggers.calendars.models import Calendar
from triggers.core.events import Event, EventFile, Outcome, PrunedKey
from triggers.core.models import Trigger, TriggerState
from triggers.maintenance.models import Maintenance
from triggers.queue.models import QueueTrigger
from triggers.schedule.models import ScheduleTrigger
from triggers.webhook.models import WebhookTrigger

__all__ = [
    "Calendar",
    "Event",
    "EventFile",
    "Maintenance",
    "Outcome",
    "PrunedKey",
    "QueueTrigger",
    "ScheduleTrigger",
    "Trigger",
    "TriggerState",
    "WebhookTrigger",
]
