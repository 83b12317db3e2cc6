from collections.abc import Callable
from functools import wraps
from importlib import import_module
from importlib.util import find_spec
from typing import Any
from urllib.parse import unquote

from auditlog.context import set_actor
from django.conf import settings
from django.core.exceptions import ValidationError
from django.http import HttpRequest
from django.shortcuts import redirect
from django.urls import URLPattern, path
from django.utils import timezone
from django.utils.module_loading import import_string
from unfold.sites import UnfoldAdminSite

from orchestrator.access.caller import caller_of
from orchestrator.console.navigation import Menu
from orchestrator.times.notation import parse_zone_name


class Console(UnfoldAdminSite):
    login_template = "console/login.html"

    def __init__(self, name: str = "admin") -> None:
        super().__init__(name)
        self.pages: list[tuple[str, Callable[..., Any], Menu | None]] = []
        self.banners: list[Callable[..., list[str]]] = []

    def discover(self) -> None:
        """Ours alone: Celery's and Django's own tables stay out of the way."""
        for app in settings.PRODUCT_APPS:
            if find_spec(f"{app}.admin"):
                import_module(f"{app}.admin")

    def add_page(self, name: str, view: Callable[..., Any], menu: Menu | None = None) -> None:
        """A page that is not a model's. The view must scope what it shows."""
        self.pages.append((name, view, menu))

    def extra_urls(self) -> list[URLPattern]:
        return [path(f"{name}/", self.admin_view(view), name=name) for name, view, _ in self.pages]

    def has_permission(self, request: HttpRequest) -> bool:
        """Roles decide what a user sees, so nobody needs to be staff."""
        return request.user.is_active

    def admin_view(self, view: Any, cacheable: bool = False) -> Any:
        @wraps(view)
        def as_the_viewer(request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
            with timezone.override(_viewers_zone(request)), set_actor(request.user):
                response = view(request, *args, **kwargs)
                return response.render() if hasattr(response, "render") else response

        return super().admin_view(as_the_viewer, cacheable)

    def each_context(self, request: HttpRequest) -> dict[str, Any]:
        found = [text for banner in self.banners for text in banner(caller_of(request))]
        return super().each_context(request) | {"banners": found}

    def index(self, request: HttpRequest, extra_context: Any = None) -> Any:
        return import_string(settings.HOME_PAGE)(request)

    def app_index(self, request: HttpRequest, app_label: str, extra_context: Any = None) -> Any:
        return redirect("admin:index")


def _viewers_zone(request: HttpRequest) -> str:
    """The browser puts it in a cookie."""
    try:
        return parse_zone_name(unquote(request.COOKIES.get("timezone", "")))
    except ValidationError:
        return settings.TIME_ZONE
