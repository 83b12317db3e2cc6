"""Who is asking, and the one function that limits what they get."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.db.models import Model, Q, QuerySet
from django.http import HttpRequest

from orchestrator.access.models import Folder, Membership, Role
from orchestrator.config.models import DEFAULT_FOLDER_ID, Shareable

M = TypeVar("M", bound=Model)


@dataclass
class Caller:
    name: str
    user: User | None = None
    is_administrator: bool = False
    home_folder_id: int = DEFAULT_FOLDER_ID
    is_suspended: bool = False  # as a lost job is, until its robot is heard from

    @classmethod
    def for_user(cls, user: User) -> "Caller":
        return cls(user.get_username(), user, user.is_superuser)

    @classmethod
    def command_line(cls) -> "Caller":
        """Whoever can run commands against the database can do anything to it."""
        return cls("the command line", is_administrator=True)

    @cached_property
    def roles(self) -> list[tuple[int, int]]:
        """Each as a folder and a role in it."""
        if self.user is None:
            return []
        memberships = Membership.objects.filter(Q(user=self.user) | Q(group__user=self.user))
        return list(memberships.values_list("folder", "role"))

    def folders_with(self, role: Role) -> list[int]:
        return [folder_id for folder_id, held in self.roles if Role(held).includes(role)]

    def may(self, role: Role, folder_id: int) -> bool:
        return self.is_administrator or folder_id in self.folders_with(role)

    def may_anywhere(self, role: Role) -> bool:
        return self.is_administrator or bool(self.folders_with(role))

    def require(self, role: Role, folder_id: int) -> None:
        if not self.may(role, folder_id):
            raise PermissionDenied(f"This needs the role {role.name.lower()} in its folder.")

    def restrict(self, rows: QuerySet[M], role: Role = Role.VIEWER, *, shared: bool = True) -> QuerySet[M]:
        """The rows on which the caller has `role`. Every page, list, dropdown and export starts here.

        A model names the way to its folder in `folder_path`, and in `owner_path` to a user who may see
        the row whatever their role. What is shared with a folder can be seen from it, but not changed.
        """
        if self.is_administrator:
            return rows
        model = rows.model
        folders = self.folders_with(role)
        allowed = Q(**{f"{getattr(model, 'folder_path', 'folder')}__in": folders})
        if role == Role.VIEWER and shared and issubclass(model, Shareable):
            allowed |= Q(pk__in=model._base_manager.filter(shared_with__in=folders).values("pk"))
        if role == Role.VIEWER and self.user and (owner_path := getattr(model, "owner_path", None)):
            allowed |= Q(**{owner_path: self.user})
        return rows.filter(allowed)


def folder_id_of(row: Any) -> int:
    if isinstance(row, Folder):
        return row.pk
    for step in getattr(row, "folder_path", "folder").split("__")[:-1]:
        row = getattr(row, step)
    return int(row.folder_id)


def caller_of(request: HttpRequest) -> Caller:
    """The holder of the token in the API, and the user who is logged in elsewhere."""
    if not isinstance(getattr(request, "auth", None), Caller):
        user = request.user
        vars(request)["auth"] = Caller.for_user(user) if isinstance(user, User) else Caller("nobody")
    caller: Caller = vars(request)["auth"]
    return caller
