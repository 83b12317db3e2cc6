from django.apps import AppConfig


class QueuesConfig(AppConfig):
    name = "queues"

    def ready(self) -> None:
        from orchestrator.config import registry
        from queues import holders  # noqa: F401  It connects to the signals of jobs.
        from queues.models import Queue

        registry.register("queues", Queue)
