from django.apps import AppConfig


class TriggersConfig(AppConfig):
    name = "triggers"

    def ready(self) -> None:
        from orchestrator.config import registry
        from robots import origins
        from triggers import sources
        from triggers.connector.source import ConnectorSource
        from triggers.core import outcomes  # noqa: F401  It connects to the signals of jobs.
        from triggers.core.origins import TriggerOrigins
        from triggers.file.source import FileSource
        from triggers.models import Calendar, Connection, Maintenance, Trigger
        from triggers.queue.source import QueueSource
        from triggers.schedule.source import ScheduleSource
        from triggers.webhook.source import WebhookSource

        registry.register("calendars", Calendar)
        registry.register("connections", Connection)
        registry.register("maintenance", Maintenance)
        registry.register("triggers", Trigger)
        for source in (ScheduleSource(), QueueSource(), FileSource(), ConnectorSource(), WebhookSource()):
            sources.register(source)
        origins.provider = TriggerOrigins()
