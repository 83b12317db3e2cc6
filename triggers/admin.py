from triggers.calendars import admin as calendars_admin
from triggers.console import events, triggers
from triggers.maintenance import admin as maintenance_admin
from triggers.schedule import admin as schedule_admin

__all__ = ["calendars_admin", "events", "maintenance_admin", "schedule_admin", "triggers"]
