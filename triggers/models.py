"""Django finds an app's models here. Each is defined beside the code that it serves."""

from triggers.calendars.models import Calendar
from triggers.connector.models import Connection, ConnectorTrigger
from triggers.core.events import Event, EventFile, Outcome, PrunedKey
from triggers.core.models import Trigger
from triggers.core.polls import Poll
from triggers.core.state import TriggerState
from triggers.file.models import FileTrigger
from triggers.maintenance.models import Maintenance
from triggers.openorchestrator.models import Imported
from triggers.queue.models import QueueTrigger
from triggers.schedule.models import ScheduleTrigger
from triggers.webhook.models import WebhookTrigger

__all__ = [
    "Calendar",
    "Connection",
    "ConnectorTrigger",
    "Event",
    "EventFile",
    "FileTrigger",
    "Imported",
    "Maintenance",
    "Outcome",
    "Poll",
    "PrunedKey",
    "QueueTrigger",
    "ScheduleTrigger",
    "Trigger",
    "TriggerState",
    "WebhookTrigger",
]
