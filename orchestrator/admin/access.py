"""The pages of API tokens, and the parts that the pages of robot tokens share with them."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypedDict

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from typing_extensions import TypeVar

from orchestrator.access import audit
from orchestrator.access.caller import caller_of
from orchestrator.access.models import Role, Token, UserToken
from orchestrator.config.fields import DurationField
from orchestrator.console import display
from orchestrator.console.actions import Action, ActionForm
from orchestrator.console.base import ExtraContext
from orchestrator.console.menu import Menu
from orchestrator.console.scoped import Facts, ScopedAdmin
from orchestrator.console.widgets import NotationInput

T = TypeVar("T", bound=Token, default=Any)


class TokenForm(ActionForm):
    label = forms.CharField(max_length=200, required=False, help_text="What the token is used for.")
    expires_after = NotationInput(
        DurationField(),
        required=False,
        help_text="For example 90d. Leave it empty for a token that never expires.",
    )


def issue_token(
    request: HttpRequest, model: type[Token], label: str, expires_after: timedelta | None, **owner: object
) -> str:
    """Creates a token and returns its secret. `owner` is `user=...` or `robot=...`."""
    expires_at = timezone.now() + expires_after if expires_after else None
    token, secret = model.issue(label=label, expires_at=expires_at, **owner)
    audit.record(caller_of(request), "created", token)
    return secret


class RevokeOptions(TypedDict):
    when: Callable[[Token], bool]
    explanation: str
    is_dangerous: bool


# The arguments that the "Revoke" actions of both kinds of token have in common.
REVOKE_OPTIONS: RevokeOptions = {
    "when": lambda token: not token.revoked_at,
    "explanation": "The token stops working at once.",
    "is_dangerous": True,
}


class TokenAdmin(ScopedAdmin[T]):
    ordering = ["-pk"]

    def status(self, token: T) -> str:
        if token.revoked_at:
            return display.badge("revoked")
        if token.expires_at and token.expires_at <= timezone.now():
            return display.badge("expired")
        return display.badge("valid")

    def facts(self, request: HttpRequest, subject: T) -> Facts:
        return [
            ("Status", self.status(subject)),
            ("Label", subject.label),
            ("Created", display.local_time(subject.created_at)),
            ("Expires", display.local_time(subject.expires_at)),
        ]


@admin.register(UserToken)
class UserTokenAdmin(TokenAdmin[UserToken]):
    """Every user manages their own tokens and needs no role for it. An administrator sees all tokens."""

    menu = Menu("Access", 3, "key")
    list_display = ["__str__", "label", "status", "created_at", "expires_at"]
    list_select_related = ["user"]
    empty_hint = "A token lets a program use the API with your roles."

    def restrict(self, request: HttpRequest, rows: QuerySet[UserToken], role: Role) -> QuerySet[UserToken]:
        caller = caller_of(request)
        if caller.is_administrator:
            return rows
        return rows.filter(user=caller.user)

    def allows(self, request: HttpRequest, role: Role, subject: UserToken | None = None) -> bool:
        return True

    def has_add_permission(self, request: HttpRequest) -> bool:
        return True

    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: ExtraContext = None) -> HttpResponse:
        title = "New API token"
        back_url = self.url("changelist")
        form = TokenForm(request.POST or None, caller=caller_of(request))
        if not form.is_valid():
            return display.page(request, "console/ask.html", title, form=form, button="Create", back=back_url)
        secret = issue_token(request, UserToken, user=request.user, **form.cleaned_data)
        return display.page(request, "console/token.html", title, secret=secret, back=back_url)

    @Action("Revoke", "block", "revoked", **REVOKE_OPTIONS)
    def revoke(self, request: HttpRequest, token: UserToken) -> None:
        token.revoke()
        audit.record(caller_of(request), "revoked", token)
