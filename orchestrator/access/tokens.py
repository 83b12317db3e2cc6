from datetime import datetime

from django.conf import settings
from django.contrib.auth.models import User
from django.db.models import QuerySet, Subquery
from django.utils import timezone
from django.utils.module_loading import import_string

from orchestrator import prepared
from orchestrator.access.caller import Caller
from orchestrator.access.models import UserToken, digest


def caller_for(secret: str) -> Caller | None:
    reader = settings.TOKEN_READERS.get(secret.partition("_")[0])
    return import_string(reader)(secret) if reader else None


@prepared.rows
def _holders(secret_digest: str, now: datetime) -> QuerySet[User]:
    tokens = UserToken.valid(now).filter(digest=secret_digest)
    return User.objects.filter(pk=Subquery(tokens.values("user")), is_active=True).only(
        "username", "email", "is_superuser"
    )


def user_caller(secret: str) -> Caller | None:
    return next(map(Caller.for_user, _holders(digest(secret), timezone.now())), None)
