from django.apps import AppConfig


class TriggersConfig(AppConfig):
    name = "triggers"

    def ready(self) -> None:
        from orchestrator.editing import registry
        from triggers import kinds
        from triggers.calendars.editing import CalendarRules
        from triggers.engine.editing import TriggerRules
        from triggers.maintenance.editing import MaintenanceRules
        from triggers.models import Calendar, Maintenance, Trigger

        registry.register("calendars", Calendar, CalendarRules())
        registry.register("maintenance", Maintenance, MaintenanceRules())
        registry.register("triggers", Trigger, TriggerRules())
        # Importing a kind's source registers the kind.
        kinds.import_from_each("source")
