"""Each page is defined beside the code that it serves, and registers itself."""

from importlib import import_module

for module in (
    "console.triggers",
    "console.events",
    "calendars.admin",
    "maintenance.admin",
    "schedule.admin",
    "queue.admin",
    "file.admin",
    "connector.admin",
    "webhook.admin",
):
    import_module(f"triggers.{module}")
