"""Each page is defined beside the code that it serves, and registers itself."""

from importlib import import_module
from typing import Any

from django.contrib import admin

from orchestrator.console.navigation import Menu
from triggers.console.timeline import timeline
from triggers.console.trace import trace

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

site: Any = admin.site
site.add_page("timeline", timeline, Menu("Watch", 1, "view_timeline", "Timeline"))
site.add_page("trace", trace, Menu("Watch", 5, "manage_search", "Trace"))
