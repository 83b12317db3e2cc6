"""The settings of a webhook trigger."""

import base64
import secrets

from django.core.exceptions import ValidationError
from django.db import models

from orchestrator.vault.fields import SecretField
from triggers.engine.conditions import WithConditions
from triggers.engine.models import Trigger
from triggers.webhook.signatures import STANDARD_PREFIX, is_standard_secret


class Scheme(models.TextChoices):
    BEARER = "bearer", "Bearer token"
    STANDARD = "standard", "Standard Webhooks signature"
    GITHUB = "github", "GitHub signature"


class WebhookTrigger(Trigger, WithConditions):
    scheme = models.CharField("authentication", max_length=10, choices=Scheme, default=Scheme.BEARER)
    secret = SecretField(blank=True, help_text="If you leave it empty, a secret is generated and shown once.")

    sections = {"webhook": ("scheme", "secret", "where", "match")}
    can_fill_queue = True

    class Meta:
        verbose_name = "trigger"

    def generate_secret(self) -> None:
        self.secret = STANDARD_PREFIX + base64.b64encode(secrets.token_bytes(24)).decode()
        self.generated_secrets["webhook.secret"] = self.secret

    def clean(self) -> None:
        super().clean()
        if not self.secret:
            self.generate_secret()
        if self.scheme == Scheme.STANDARD and not is_standard_secret(self.secret):
            message = f"A Standard Webhooks secret must be {STANDARD_PREFIX} followed by base64."
            raise ValidationError({"secret": message})
