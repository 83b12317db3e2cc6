from django.conf import settings
from django.utils.module_loading import import_string

from orchestrator.access.caller import Caller
from orchestrator.access.models import UserToken, digest


def caller_for(secret: str) -> Caller | None:
    reader = settings.TOKEN_READERS.get(secret.partition("_")[0])
    return import_string(reader)(secret) if reader else None


def user_caller(secret: str) -> Caller | None:
    token = UserToken.valid().filter(digest=digest(secret), user__is_active=True).select_related("user").first()
    return Caller.for_user(token.user) if token else None
