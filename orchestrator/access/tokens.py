"""Finds the caller that an API token belongs to."""

from collections.abc import Callable

from django.conf import settings
from django.contrib.auth.models import User
from django.utils import timezone
from django.utils.module_loading import import_string

from orchestrator.access.caller import Caller
from orchestrator.access.models import VALID_TOKEN_SQL
from orchestrator.vault.hashing import digest


def caller_for(secret: str) -> Caller | None:
    """Passes the token to the function that `settings.TOKEN_READERS` names for its prefix."""
    prefix = secret.partition("_")[0]
    reader_path = settings.TOKEN_READERS.get(prefix)
    if not reader_path:
        return None
    reader: Callable[[str], Caller | None] = import_string(reader_path)
    return reader(secret)


def user_caller(secret: str) -> Caller | None:
    # This runs for every request. Building it with the ORM would take four times as long as running it.
    sql = f"""
        SELECT auth_user.* FROM orchestrator_usertoken token
        JOIN auth_user ON auth_user.id = token.user_id
        WHERE {VALID_TOKEN_SQL} AND auth_user.is_active
    """
    users = list(User.objects.raw(sql, [digest(secret), timezone.now()]))
    return Caller.for_user(users[0]) if users else None
