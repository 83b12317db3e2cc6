"""Each page is defined beside the code that it serves. Importing its module registers it."""

from importlib import import_module

from triggers import kinds

for module in ("console.triggers", "console.events", "console.jobs", "calendars.admin", "maintenance.admin"):
    import_module(f"triggers.{module}")
kinds.import_from_each("admin")
