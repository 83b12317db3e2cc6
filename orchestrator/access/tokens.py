"""Finds the caller that an API token belongs to."""

from collections.abc import Callable

from django.conf import settings
from django.utils.module_loading import import_string

from orchestrator.access.caller import Caller
from orchestrator.access.models import UserToken, digest


def caller_for(secret: str) -> Caller | None:
    """Passes the token to the function that `settings.TOKEN_READERS` names for its prefix."""
    prefix = secret.partition("_")[0]
    reader_path = settings.TOKEN_READERS.get(prefix)
    if not reader_path:
        return None
    reader: Callable[[str], Caller | None] = import_string(reader_path)
    return reader(secret)


def user_caller(secret: str) -> Caller | None:
    tokens = UserToken.valid().filter(digest=digest(secret), user__is_active=True)
    token = tokens.select_related("user").first()
    return Caller.for_user(token.user) if token else None
