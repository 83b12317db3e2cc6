"""Access tokens from OAuth2's client credentials or a refresh token, for mailboxes and connections."""

import json
import time
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from django.core.exceptions import ValidationError
from django.db import models

from orchestrator.access.models import digest
from orchestrator.config.models import InFolder
from orchestrator.vault.fields import SecretField
from triggers.polling.models import Polled, PollState

if TYPE_CHECKING:
    from orchestrator.outbound.oauth import Tokens

OAUTH_FIELDS = tuple(
    f"oauth_{name}"
    for name in ("provider", "tenant", "token_url", "scope", "client_id", "client_secret", "refresh_token")
)
RENEW_EARLY = 120  # seconds


class Provider(models.TextChoices):
    MICROSOFT = "microsoft", "Microsoft 365"
    GMAIL = "gmail", "Gmail"


class WithOAuth(InFolder, Polled):
    oauth_provider = models.CharField(
        "provider", max_length=10, choices=Provider, blank=True, help_text="Empty needs a token URL."
    )
    oauth_tenant = models.CharField(
        "tenant", max_length=200, blank=True, help_text="For Microsoft: the directory's id or domain."
    )
    oauth_token_url = models.CharField("token URL", max_length=1000, blank=True)
    oauth_scope = models.CharField("scope", max_length=1000, blank=True, help_text="Empty is the provider's usual one.")
    oauth_client_id = models.CharField("client id", max_length=500, blank=True)
    oauth_client_secret = SecretField("client secret", blank=True)
    oauth_refresh_token = SecretField(
        "refresh token", blank=True, help_text="Without one, the application logs in as itself."
    )

    class Meta:
        abstract = True

    @property
    def token_url(self) -> str:
        presets: dict[str, str] = {
            Provider.MICROSOFT: f"https://login.microsoftonline.com/{quote(self.oauth_tenant)}/oauth2/v2.0/token",
            Provider.GMAIL: "https://oauth2.googleapis.com/token",
        }
        return self.oauth_token_url or presets.get(self.oauth_provider, "")

    def usual_scope(self) -> str:
        return ""

    def clean_oauth(self) -> None:
        if not self.oauth_client_id:
            raise ValidationError({"oauth_client_id": "OAuth needs it."})
        if not self.token_url.startswith(("https://", "http://")):
            raise ValidationError({"oauth_token_url": "Give the https:// address, or choose a provider."})
        if self.oauth_provider == Provider.MICROSOFT and not (self.oauth_tenant or self.oauth_token_url):
            raise ValidationError({"oauth_tenant": "Microsoft needs it."})
        if not self.oauth_refresh_token and (self.oauth_provider == Provider.GMAIL or not self.oauth_client_secret):
            needed = "oauth_refresh_token" if self.oauth_provider == Provider.GMAIL else "oauth_client_secret"
            raise ValidationError({needed: "OAuth needs it."})

    def access_token(self) -> str:
        """What the provider hands out is kept apart from the settings, so that `apply` does not undo it."""
        kept = json.loads(self.polls.values_list("tokens", flat=True).first() or "{}")
        grant, settings = (
            digest(repr(parts))
            for parts in (
                [self.token_url, self.oauth_client_id, self.oauth_refresh_token],
                [getattr(self, name) for name in OAUTH_FIELDS],
            )
        )
        if kept.get("settings") != settings or kept.get("expires", 0) < time.time():
            refresh_token = kept["refresh_token"] if kept.get("grant") == grant else self.oauth_refresh_token
            answer = self._ask_for_token(refresh_token)
            kept = {
                "grant": grant,
                "settings": settings,
                "access_token": answer.access_token,
                "refresh_token": refresh_token and (answer.refresh_token or refresh_token),
                "expires": time.time() + answer.expires_in - RENEW_EARLY,
            }
            self._keep(kept)
        return str(kept["access_token"])

    def forget_access_token(self) -> None:
        if kept := json.loads(self.polls.values_list("tokens", flat=True).first() or "{}"):
            self._keep(kept | {"expires": 0})

    def _keep(self, tokens: dict[str, Any]) -> None:
        PollState.objects.update_or_create(pk=self.poll_subject, defaults={"tokens": json.dumps(tokens)})

    def _ask_for_token(self, refresh_token: str) -> "Tokens":
        from orchestrator.outbound.oauth import request_tokens  # It imports httpx, which most processes never need.

        scope = self.oauth_scope or self.usual_scope()
        return request_tokens(self.token_url, self.oauth_client_id, self.oauth_client_secret, refresh_token, scope)
