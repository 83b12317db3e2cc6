from django.contrib.admin.apps import AdminConfig


class ConsoleConfig(AdminConfig):
    default_site = "orchestrator.console.site.Console"

    def ready(self) -> None:
        """Finds no admin modules yet. The URLs do, so that beat and the workers never load a page."""
