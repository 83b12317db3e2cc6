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
        if (stored := self.stored()) and (stored.password, stored.folder_id) != (self.password, self.folder_id):
            stored.keep_masked()
        super().save(**kwargs)

    def delete(self, *args: Any, **kwargs: Any) -> tuple[int, dict[str, int]]:
        self.keep_masked()
        return super().delete(*args, **kwargs)

    def keep_masked(self) -> None:
        from robots import logs

        if self.password:
            logs.keep_masking(self.folder_id, self.password)
