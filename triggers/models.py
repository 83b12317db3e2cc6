"""Django finds an app's models here. Each is defined beside the code that it serves."""

from triggers.calendars.models import Calendar
from triggers.connector.models import Connection, ConnectorTrigger
from triggers.engine.events import Event, EventFile, Outcome, PrunedKey
from triggers.engine.models import Trigger
from triggers.engine.state import TriggerState
from triggers.file.models import FileTrigger
from triggers.maintenance.models import Maintenance
from triggers.polling.models import PollState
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
    "Maintenance",
    "Outcome",
    "PollState",
    "PrunedKey",
    "QueueTrigger",
    "ScheduleTrigger",
    "Trigger",
    "TriggerState",
    "WebhookTrigger",
]
