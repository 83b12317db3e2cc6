from typing import Any

from cryptography.fernet import InvalidToken
from django.apps import apps
from django.core.exceptions import ImproperlyConfigured
from django.db import models

from orchestrator.vault.keys import vault


class EncryptedField(models.TextField[str, str]):
    """Text that is encrypted in the database. It can be compared with the empty string only."""

    def get_db_prep_save(self, value: Any, connection: Any) -> Any:
        if isinstance(value, str) and value:
            return vault().encrypt(value.encode()).decode()
        return super().get_db_prep_save(value, connection)

    def from_db_value(self, value: str | None, *_: object) -> str | None:
        try:
            return value and vault().decrypt(value).decode()
        except InvalidToken:
            raise ImproperlyConfigured(
                "This server's vault key cannot open the stored secrets. Give it the vault.key or "
                "ORCHESTRATOR_VAULT_KEYS of the server that stored them."
            ) from None


class SecretField(EncryptedField):
    """Encrypted, and never shown: not in a form, the API, an export or the audit log."""

    def __init__(self, *args: Any, is_masked: bool = True, **kwargs: Any) -> None:
        self.is_masked = is_masked  # while it is being typed
        super().__init__(*args, **kwargs)


def encrypted_fields() -> list[EncryptedField]:
    fields = (field for model in apps.get_models() for field in model._meta.local_fields)
    return [field for field in fields if isinstance(field, EncryptedField)]
