"""Single sign-on through OpenID Connect. The provider's groups are user groups here, which have the roles."""

import logging
from functools import cache
from typing import Any

import httpx
import jwt
from django.conf import settings
from django.contrib import messages
from django.contrib.auth.models import Group, User
from django.core.exceptions import SuspiciousOperation
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path
from mozilla_django_oidc import auth, views
from mozilla_django_oidc.utils import import_from_settings

from orchestrator.access.models import Identity, digest

logger = logging.getLogger(__name__)

DISCOVERED = {
    "OIDC_OP_AUTHORIZATION_ENDPOINT": "authorization_endpoint",
    "OIDC_OP_TOKEN_ENDPOINT": "token_endpoint",
    "OIDC_OP_USER_ENDPOINT": "userinfo_endpoint",
    "OIDC_OP_JWKS_ENDPOINT": "jwks_uri",
}
PROVIDER_ERRORS = (httpx.HTTPError, OSError, KeyError, ValueError, jwt.PyJWTError, SuspiciousOperation)


@cache
def _provider() -> Any:
    url = f"{settings.OIDC_ISSUER.rstrip('/')}/.well-known/openid-configuration"
    return httpx.get(url, timeout=settings.OIDC_TIMEOUT).raise_for_status().json()


class Backend(auth.OIDCAuthenticationBackend):
    def __init__(self) -> None:
        """Django makes one for every request, and those must work while the provider is down."""
        self.UserModel = User

    @staticmethod
    def get_settings(name: str, *default: Any) -> Any:
        return _provider()[DISCOVERED[name]] if name in DISCOVERED else import_from_settings(name, *default)

    def authenticate(self, request: HttpRequest | None, **given: Any) -> Any:  # type: ignore[override]
        if "nonce" not in given:  # a login by password
            return None
        super().__init__()  # type: ignore[no-untyped-call]
        return super().authenticate(request, **given)  # type: ignore[no-untyped-call]

    def get_or_create_user(self, access_token: str, id_token: str, payload: dict[str, Any]) -> User | None:
        audience = [payload["aud"]] if isinstance(payload["aud"], str) else payload["aud"]
        if payload["iss"] != _provider()["issuer"] or settings.OIDC_RP_CLIENT_ID not in audience:
            raise SuspiciousOperation("The token is from another issuer, or for another client.")
        about = self.get_userinfo(access_token, id_token, payload)  # type: ignore[no-untyped-call]
        return _user_for(about | payload)


@transaction.atomic
def _user_for(claims: dict[str, Any]) -> User | None:
    """By `sub` alone. A name or address can be changed at the provider, to somebody else's here."""
    claimed = claims.get(settings.OIDC_GROUPS_CLAIM) or []
    names = [claimed] if isinstance(claimed, str) else claimed
    groups = Group.objects.filter(name__in=names)
    is_administrator = bool(settings.OIDC_ADMIN_GROUP) and settings.OIDC_ADMIN_GROUP in names
    subject = digest(f"{claims['iss']} {claims['sub']}")
    user = User.objects.filter(identity__subject=subject).first()
    if user is None:
        if not (groups or is_administrator):
            return None
        name = str(claims.get("preferred_username") or claims.get("email") or claims["sub"])[:140]
        is_taken = name == "admin" or User.objects.filter(username__iexact=name).exists()
        user = User.objects.create_user(f"{name}-{subject[:8]}" if is_taken else name)
        Identity.objects.create(user=user, subject=subject)
    user.email, user.is_superuser = str(claims.get("email") or "")[:254], is_administrator
    user.save()
    user.groups.set(groups)
    return user if groups or is_administrator else None


def _refuse(request: HttpRequest, reason: str) -> HttpResponse:
    messages.error(request, reason)
    return redirect("admin:login")


class Start(views.OIDCAuthenticationRequestView):
    get_settings = staticmethod(Backend.get_settings)


class Callback(views.OIDCAuthenticationCallbackView):
    def login_failure(self) -> HttpResponse:
        return _refuse(self.request, "Single sign-on did not let you in. You may be in no group that is known here.")


def _guarded(view: Any) -> Any:
    def answer(request: HttpRequest) -> Any:
        try:
            return view(request)
        except PROVIDER_ERRORS as error:
            logger.warning("Single sign-on failed: %r", error)
            return _refuse(request, "Single sign-on failed. The server's log has the cause.")

    return answer


urlpatterns = [
    path("sso/start", _guarded(Start.as_view()), name="oidc_authentication_init"),
    path("sso/callback", _guarded(Callback.as_view()), name="oidc_authentication_callback"),
]
