"""The sidebar, from the `menu` of each page."""

from dataclasses import dataclass
from typing import Any

from django.contrib import admin
from django.http import HttpRequest
from django.urls import reverse
from django.utils.text import capfirst

from orchestrator.access.caller import caller_of
from orchestrator.access.models import Role
from orchestrator.console.display import list_url

SECTIONS = ("Watch", "Automate", "Fleet", "Connect", "Access")


@dataclass(frozen=True)
class Menu:
    section: str
    position: int
    icon: str
    title: str = ""
    role: Role = Role.VIEWER  # for a page that is not a model's


def sidebar(request: HttpRequest) -> list[dict[str, Any]]:
    site: Any = admin.site
    pages = [("index", None, Menu("Watch", 0, "dashboard", "Dashboard")), *site.pages]
    entries = [
        (menu, menu.title, reverse(f"admin:{name}"))
        for name, _, menu in pages
        if menu and caller_of(request).may_anywhere(menu.role)
    ]
    here = request.path
    for model, page in site._registry.items():
        if (other := getattr(page, "listed_under", None)) and here.startswith(list_url(model)):
            here = list_url(other)
        if page.menu and page.has_view_permission(request):
            link = list_url(model)
            entries.append((page.menu, page.menu.title or capfirst(model._meta.verbose_name_plural), link))
    entries.sort(key=lambda entry: entry[0].position)
    current = max((link for _, _, link in entries if here.startswith(link)), key=len, default="")
    groups = {
        section: [
            {"title": title, "icon": menu.icon, "link": link, "active": link == current}
            for menu, title, link in entries
            if menu.section == section
        ]
        for section in SECTIONS
    }
    return [{"title": section, "items": items} for section, items in groups.items() if items]
