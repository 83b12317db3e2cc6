"""Registers queues for editing through forms, the API and YAML."""

from django.apps import AppConfig


class QueuesConfig(AppConfig):
    name = "queues"

    def ready(self) -> None:
        from orchestrator.editing import registry
        from queues.editing import QueueRules
        from queues.models import Queue

        registry.register("queues", Queue, QueueRules())
