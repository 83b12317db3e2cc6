from typing import Any

from django.contrib import admin

from operations.console.timeline import timeline
from operations.console.trace import trace
from orchestrator.console.navigation import Menu

site: Any = admin.site
site.add_page("timeline", timeline, Menu("Watch", 1, "view_timeline", "Timeline"))
site.add_page("trace", trace, Menu("Watch", 5, "manage_search", "Trace"))
