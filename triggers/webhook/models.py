import base64
import secrets

from django.core.exceptions import ValidationError
from django.db import models

from orchestrator.vault.fields import SecretField
from triggers.engine.conditions import WithConditions
from triggers.engine.models import Trigger
from triggers.webhook.signatures import STANDARD_PREFIX, standard_key


class Scheme(models.TextChoices):
    BEARER = "bearer", "As a bearer token"
    STANDARD = "standard", "By a Standard Webhooks signature"
    GITHUB = "github", "By a GitHub signature"


class WebhookTrigger(Trigger, WithConditions):
    scheme = models.CharField("the sender proves it", max_length=10, choices=Scheme, default=Scheme.BEARER)
    secret = SecretField(blank=True, help_text="Left empty, one is made and shown once.")

    sections = {"webhook": ("scheme", "secret", "where", "match")}
    carries_data = True

    class Meta:
        verbose_name = "trigger"

    def make_secret(self) -> None:
        self.secret = STANDARD_PREFIX + base64.b64encode(secrets.token_bytes(24)).decode()
        self.shown_once["webhook.secret"] = self.secret

    def clean(self) -> None:
        super().clean()
        if not self.secret:
            self.make_secret()
        try:
            is_usable = self.scheme != Scheme.STANDARD or bool(standard_key(self.secret))
        except ValueError:
            is_usable = False
        if not is_usable:
            raise ValidationError({"secret": f"A Standard Webhooks secret is {STANDARD_PREFIX} and then base64."})
