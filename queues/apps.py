from django.apps import AppConfig


class QueuesConfig(AppConfig):
    name = "queues"

    def ready(self) -> None:
        from orchestrator.editing import registry
        from queues.models import Queue
        from queues.rules import QueueRules

        registry.register("queues", Queue, QueueRules())
