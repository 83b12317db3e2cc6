"""The console pages of this app. Importing a module registers its pages."""

from queues.admin import items, queues

__all__ = ["items", "queues"]
