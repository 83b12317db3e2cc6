from django.apps import AppConfig


class TriggersConfig(AppConfig):
    name = "triggers"

    def ready(self) -> None:
        from orchestrator.config import registry
        from robots import origins
        from triggers import sources
        from triggers.core import outcomes  # noqa: F401  It connects to the signals of jobs.
        from triggers.core.origins import TriggerOrigins
        from triggers.models import Calendar, Maintenance, Trigger
        from triggers.schedule.source import ScheduleSource

        registry.register("calendars", Calendar)
        registry.register("maintenance", Maintenance)
        registry.register("triggers", Trigger)
        sources.register(ScheduleSource())
        origins.provider = TriggerOrigins()
