"""Authenticates an API request by its bearer token."""

from django.http import HttpRequest
from ninja.errors import AuthenticationError
from ninja.security import HttpBearer

from orchestrator.access.caller import Caller
from orchestrator.access.tokens import caller_for


class TokenSuspended(AuthenticationError):
    """The token is refused now, but may work again later. See `Caller.is_suspended`."""


class Bearer(HttpBearer):
    def __init__(self, *, even_if_suspended: bool = False) -> None:
        self.even_if_suspended = even_if_suspended
        super().__init__()

    def authenticate(self, request: HttpRequest, token: str) -> Caller | None:
        caller = caller_for(token)
        if caller and caller.is_suspended and not self.even_if_suspended:
            raise TokenSuspended
        return caller
