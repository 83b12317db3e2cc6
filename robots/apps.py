from django.apps import AppConfig


class RobotsConfig(AppConfig):
    name = "robots"

    def ready(self) -> None:
        from orchestrator.config import registry
        from robots.models import Asset, Group, Process, Robot

        registry.register("groups", Group)
        registry.register("robots", Robot)
        registry.register("processes", Process)
        registry.register("assets", Asset)
