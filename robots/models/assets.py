from typing import Any

from django.db import models

from orchestrator.config.models import NamedPerFolder
from orchestrator.vault.fields import EncryptedField, SecretField


class Asset(NamedPerFolder):
    value = EncryptedField(blank=True, help_text="A setting that members of the folder may see.")
    username = EncryptedField(blank=True, help_text="For a credential.")
    password = SecretField(blank=True, help_text="A password or key. It is never shown, and is masked in logs.")
    writable = models.BooleanField(default=False, help_text="Jobs may change it.")

    alternatives = (("value", "password"),)

    def save(self, **kwargs: Any) -> None:
        from robots import logs

        if (stored := self.stored()) and stored.password not in {"", self.password}:
            logs.keep_masking(stored.folder_id, stored.password)
        super().save(**kwargs)
