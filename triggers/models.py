"""Django finds an app's models here. Each is defined beside the code that it serves."""

from triggers.calendars.models import Calendar
from triggers.core.events import Event, EventFile, Outcome
from triggers.core.models import Trigger, TriggerState
from triggers.maintenance.models import Maintenance
from triggers.schedule.models import ScheduleTrigger

__all__ = ["Calendar", "Event", "EventFile", "Maintenance", "Outcome", "ScheduleTrigger", "Trigger", "TriggerState"]
