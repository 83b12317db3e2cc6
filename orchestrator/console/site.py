"""The admin site: its extra pages, its banners, and what applies to each of its views."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, wraps
from importlib import import_module
from importlib.util import find_spec
from typing import Any
from urllib.parse import unquote

from django.apps import apps
from django.conf import settings
from django.contrib import admin
from django.contrib.admin.exceptions import NotRegistered
from django.core.exceptions import ObjectDoesNotExist, ValidationError
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect
from django.template.response import SimpleTemplateResponse
from django.urls import path
from django.utils import timezone
from django.utils.module_loading import import_string
from unfold.sites import UnfoldAdminSite

from orchestrator.access import audit
from orchestrator.access.caller import Caller, caller_of
from orchestrator.console.base import ConsoleAdmin
from orchestrator.console.menu import Menu
from orchestrator.console.once import handle_once
from orchestrator.times.notation import parse_zone_name

View = Callable[..., HttpResponseBase]


@dataclass(frozen=True)
class Page:
    """A page that belongs to no model, such as the timeline."""

    name: str  # It is both the path below /admin/ and the name of the URL.
    view: View
    menu: Menu | None


class Console(UnfoldAdminSite):
    login_template = "console/login.html"
    logout_template = "console/logged_out.html"

    def __init__(self, name: str = "admin") -> None:
        super().__init__(name)
        self.pages: list[Page] = []
        # Each function returns the warnings that a caller sees at the top of every page.
        self.banners: list[Callable[[Caller], list[str]]] = []

    def discover(self) -> None:
        """Imports the admin modules of this product only, so that the tables of libraries get no pages."""
        for app in settings.PRODUCT_APPS:
            if find_spec(f"{app}.admin"):
                import_module(f"{app}.admin")

    def add_page(self, name: str, view: View, menu: Menu | None = None) -> None:
        """Adds a page that belongs to no model. The view must itself limit what the user sees."""
        self.pages.append(Page(name, view, menu))

    def model_admins(self) -> list[ConsoleAdmin]:
        """Returns the admin of each registered model."""
        model_admins = []
        for model in apps.get_models():
            try:
                model_admin = self.get_model_admin(model)
            except NotRegistered:
                continue
            assert isinstance(model_admin, ConsoleAdmin), f"{model_admin} must be a ConsoleAdmin."
            model_admins.append(model_admin)
        return model_admins

    def get_urls(self) -> list[Any]:
        # These patterns come first, so they replace Django's index page and its page for each app.
        urls = [path("", self.admin_view(import_string(settings.HOME_PAGE)), name="index")]
        app_labels = {model_admin.opts.app_label for model_admin in self.model_admins()}
        for app_label in sorted(app_labels):
            urls.append(path(f"{app_label}/", self.admin_view(_redirect_to_index)))
        for page in self.pages:
            urls.append(path(f"{page.name}/", self.admin_view(page.view), name=page.name))
        return urls + super().get_urls()

    def has_permission(self, request: HttpRequest) -> bool:
        """Roles decide what a user sees, so the user does not need to be staff."""
        return request.user.is_active

    def admin_view(self, view: View, cacheable: bool = False) -> Any:
        """Also runs the view in the user's time zone, with the user as the audit log's actor, and once for a form."""

        @wraps(view)
        def run_as_user(request: HttpRequest, *args: object, **kwargs: object) -> HttpResponseBase:
            with timezone.override(_browser_time_zone(request)), audit.acting_as(caller_of(request)):
                respond = partial(_respond, view, request, *args, **kwargs)
                if request.method == "POST":
                    return handle_once(request, respond)
                try:
                    return respond()
                except (ObjectDoesNotExist, LookupError, ValueError):
                    # A page needs several queries, and a row may be deleted between two of them.
                    # An error that has another cause is raised again.
                    return respond()

        return super().admin_view(run_as_user, cacheable)

    def logout(self, request: HttpRequest, extra_context: dict[str, object] | None = None) -> Any:
        """The browser's history has this address, and Django would answer it with an empty error page."""
        if request.method == "GET":
            return _redirect_to_index(request)
        return super().logout(request, extra_context)

    def each_context(self, request: HttpRequest) -> dict[str, object]:
        banners = []
        for get_banners in self.banners:
            banners += get_banners(caller_of(request))
        return {**super().each_context(request), "banners": banners}


def console_site() -> Console:
    """Returns `admin.site` with its real type."""
    site = admin.site
    assert isinstance(site, Console)
    return site


def _respond(view: View, request: HttpRequest, /, *args: object, **kwargs: object) -> HttpResponseBase:
    response = view(request, *args, **kwargs)
    if isinstance(response, SimpleTemplateResponse):
        # Django would render it later, when the time zone is no longer active.
        return response.render()
    return response


def _redirect_to_index(request: HttpRequest) -> HttpResponse:
    return redirect("admin:index")


def _browser_time_zone(request: HttpRequest) -> str:
    """Reads the cookie that console.js sets. Without a valid one, the server's time zone applies."""
    try:
        return parse_zone_name(unquote(request.COOKIES.get("timezone", "")))
    except ValidationError:
        return settings.TIME_ZONE
