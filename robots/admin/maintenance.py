from typing import Any

from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest
from django.utils import timezone

from orchestrator.access.caller import Caller, caller_of
from orchestrator.console import display
from orchestrator.console.actions import Action
from orchestrator.console.config_admin import ConfigAdmin
from orchestrator.console.navigation import Menu
from orchestrator.console.scoped import Facts
from robots import manual
from robots.models import MaintenancePeriod, MaintenanceScope


def scope_in_words(scope: MaintenanceScope) -> str:
    if scope.tags:
        return f"processes tagged {', '.join(scope.tags)}"
    if scope.group:
        return f"the group {scope.group}"
    named = ", ".join(robot.name for robot in scope.robots.all())
    return named or ("the whole server" if getattr(scope, "is_whole_server", True) else "robots that have been deleted")


def banners(caller: Caller) -> list[str]:
    if caller.user is None:
        return []
    holds = MaintenancePeriod.objects.in_force(timezone.now())
    # What an administrator holds may stop the work of any folder.
    visible = holds.filter(Q(is_trusted=True) | Q(pk__in=caller.restrict(holds).values("pk")))
    return [f"{hold.notice} {'Nothing starts.' if hold.is_whole_server else 'Some jobs wait.'}" for hold in visible]


admin.site.banners.append(banners)  # type: ignore[attr-defined]


@admin.register(MaintenancePeriod)
class MaintenancePeriodAdmin(ConfigAdmin):
    menu = Menu("Fleet", 3, "pause_circle")
    list_display = ["name", "status", "holds", "began", "until"]
    ordering = ["-starts_at"]
    is_live = True
    empty_hint = "Press Add to hold robots, tagged processes or the whole server from now on."
    tabs = {"": ("name", "ends_at", "robots", "group", "tags")}
    left_out = ("description",)
    delete = None  # type: ignore[assignment]  # It is history.

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return super().get_queryset(request).select_related("group").prefetch_related("robots")

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return super().has_change_permission(request, obj) and (obj is None or (obj.is_in_force and not obj.origin))

    def status(self, hold: MaintenancePeriod) -> str:
        return display.badge(
            "maintenance" if hold.is_in_force else "over" if hold.starts_at <= timezone.now() else "about to begin"
        )

    def holds(self, hold: MaintenancePeriod) -> str:
        return scope_in_words(hold)

    @admin.display(description="From")
    def began(self, hold: MaintenancePeriod) -> str:
        return display.local_time(hold.starts_at)

    def until(self, hold: MaintenancePeriod) -> str:
        return display.local_time(hold.ends_at)

    def facts(self, request: HttpRequest, subject: Any) -> Facts:
        return [
            ("Status", self.status(subject)),
            ("Holds", self.holds(subject)),
            ("From", self.began(subject)),
            ("Until", self.until(subject)),
        ]

    @Action("End now", "play_arrow", "ended", when=lambda hold: hold.is_in_force)
    def end(self, request: HttpRequest, hold: MaintenancePeriod) -> None:
        manual.end_maintenance(caller_of(request), hold)
