from django.apps import AppConfig


class TriggersConfig(AppConfig):
    name = "triggers"

    def ready(self) -> None:
        from orchestrator.editing import registry
        from robots import origins
        from triggers.calendars.rules import CalendarRules
        from triggers.connector.rules import ConnectionRules
        from triggers.connector.source import ConnectorSource
        from triggers.engine import (
            job_end,  # noqa: F401  It connects to the signals of jobs.
            sources,
        )
        from triggers.engine.origins import TriggerOrigins
        from triggers.engine.rules import TriggerRules
        from triggers.file.source import FileSource
        from triggers.maintenance.rules import MaintenanceRules
        from triggers.models import Calendar, Connection, Maintenance, Trigger
        from triggers.queue.source import QueueSource
        from triggers.schedule.source import ScheduleSource
        from triggers.webhook.source import WebhookSource

        registry.register("calendars", Calendar, CalendarRules())
        registry.register("connections", Connection, ConnectionRules())
        registry.register("maintenance", Maintenance, MaintenanceRules())
        registry.register("triggers", Trigger, TriggerRules())
        for source in (ScheduleSource(), QueueSource(), FileSource(), ConnectorSource(), WebhookSource()):
            sources.register(source)
        origins.provider = TriggerOrigins()
