"""The app config that makes `Console` the default admin site."""

from django.contrib.admin.apps import AdminConfig


class ConsoleConfig(AdminConfig):
    default_site = "orchestrator.console.site.Console"

    def ready(self) -> None:
        """Skips Django's autodiscovery, so that beat and the workers never import admin modules.

        `orchestrator.urls` imports them by calling `Console.discover`.
        """
