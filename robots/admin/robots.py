from typing import Any

from django.conf import settings
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from orchestrator.access import audit
from orchestrator.access.caller import caller_of
from orchestrator.access.models import Role
from orchestrator.admin.access import REVOKE, TokenAdmin, TokenForm, issue_token
from orchestrator.console import display
from orchestrator.console.actions import Action
from orchestrator.console.config_admin import ConfigAdmin
from orchestrator.console.navigation import Menu
from orchestrator.console.scoped import Facts, Panel, ScopedFilter
from robots import broker_logins
from robots.admin.jobs import job_panel
from robots.fleet import Fleet
from robots.models import Group, Robot, RobotToken


@admin.register(Robot)
class RobotAdmin(ConfigAdmin):
    menu = Menu("Fleet", 0, "smart_toy")
    is_live = True
    list_display = ["name", "status", "slots_in_use", "in_groups", "offers", "machine", "last_heartbeat", "folder"]
    list_filter = [("groups", ScopedFilter), ("folder", ScopedFilter), "enabled"]
    list_select_related = ["folder"]
    empty_hint = "A robot is a worker on a machine that runs jobs. Add one, then give it a token."

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return super().get_queryset(request).prefetch_related("groups")

    def prepare_rows(self, request: HttpRequest, rows: list[Any]) -> None:
        fleet = Fleet()
        for robot in rows:
            robot.member = fleet.loads[robot.pk]
            robot.status = fleet.status_of(robot.member)

    @admin.display(description="Status")
    def status(self, robot: Any) -> str:
        return display.badge(robot.status if robot.enabled else "disabled")

    def slots_in_use(self, robot: Any) -> str:
        return f"{robot.member.used_slots} of {robot.slots}"

    @admin.display(description="Groups")
    def in_groups(self, robot: Robot) -> str:
        return ", ".join(sorted(group.name for group in robot.groups.all()))

    @admin.display(description="Runtimes")
    def offers(self, robot: Robot) -> str:
        return ", ".join(robot.runtimes)

    def machine(self, robot: Any) -> str:
        return str(robot.member.state.host)

    def last_heartbeat(self, robot: Any) -> str:
        return display.local_time(robot.member.state.last_heartbeat)

    def facts(self, request: HttpRequest, subject: Any) -> Facts:
        self.prepare_rows(request, [subject])
        state, tokens = subject.member.state, display.list_url(RobotToken, robot=subject.pk)
        may_see_tokens = self.has_change_permission(request, subject)
        return [
            ("Status", self.status(subject)),
            ("Slots in use", self.slots_in_use(subject)),
            *(("Host", state.host), ("System", state.system), ("Version", state.version)),
            ("Last heartbeat", self.last_heartbeat(subject)),
            (
                "Tokens",
                display.link(tokens, f"{RobotToken.valid().filter(robot=subject).count()} valid")
                if may_see_tokens
                else None,
            ),
        ]

    def notices(self, request: HttpRequest, subject: Any) -> list[tuple[str, str]]:
        if subject.state.last_heartbeat is None:
            return [("plain", "It has never connected. Press New token to see how to start it.")]
        if subject.state.is_online and not subject.state.is_listening:
            return [("warn", "It reaches the server but not the broker, so it gets no jobs.")]
        return []

    def panels(self, request: HttpRequest, subject: Any) -> list[Panel]:
        return [job_panel(request, "Latest jobs", robot__id__exact=subject.pk)]

    @Action("New token", "key", "made", Role.EDITOR, lambda robot: not robot.is_local, TokenForm, is_bulk=False)
    def new_token(self, request: HttpRequest, robot: Robot, **given: Any) -> Any:
        secret = issue_token(request, RobotToken, robot=robot, **given)
        url = settings.PUBLIC_URL or request.build_absolute_uri("/").rstrip("/")
        back = robot.get_absolute_url()
        return display.page(
            request, "console/token.html", f"Token for {robot}", secret=secret, server_url=url, back=back
        )


@admin.register(RobotToken)
class RobotTokenAdmin(TokenAdmin):
    listed_under = Robot
    view_role = Role.EDITOR
    list_display = ["__str__", "label", "status", "created_at", "expires_at"]
    list_select_related = ["robot"]

    def restrict(self, request: HttpRequest, rows: QuerySet[Any], role: Role) -> QuerySet[Any]:
        return caller_of(request).restrict(rows, Role.EDITOR)

    @Action("Revoke", "block", "revoked", Role.EDITOR, **REVOKE)
    def revoke(self, request: HttpRequest, token: Any) -> None:
        broker_logins.revoke_token(token)
        audit.record(caller_of(request), "revoked", token)


@admin.register(Group)
class GroupAdmin(ConfigAdmin):
    menu = Menu("Fleet", 1, "workspaces")
    list_display = ["name", "size", "description", "folder"]
    list_select_related = ["folder"]
    empty_hint = "A trigger can name a group in place of single robots. A robot's own page says which groups it is in."

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return super().get_queryset(request).prefetch_related("robots")

    @admin.display(description="Robots")
    def size(self, group: Group) -> str:
        return display.link(display.list_url(Robot, groups__id__exact=group.pk), len(group.robots.all()))

    def facts(self, request: HttpRequest, subject: Any) -> Facts:
        members = caller_of(request).restrict(subject.robots.select_related("state").order_by("name"))
        return [
            ("Robots", self.size(subject)),
            *(("Online" if robot.state.is_online else "Offline", display.link(robot)) for robot in members[:50]),
        ]

    def notices(self, request: HttpRequest, subject: Any) -> list[tuple[str, str]]:
        return [("plain", "A robot joins or leaves a group on its own page, under Edit.")]
