"""The command `rotate-key`."""

from cryptography.fernet import Fernet
from django.core.management.base import CommandError
from django.db import transaction

from orchestrator import environment
from orchestrator.management.base import ProductCommand
from orchestrator.services.heartbeat import ServiceHeartbeat
from orchestrator.services.setup import check_vault_key
from orchestrator.text.words import pluralize
from orchestrator.vault import keys
from orchestrator.vault.fields import EncryptedField, encrypted_fields


class Command(ProductCommand):
    help = "Encrypts all secrets with a new key: the first of ORCHESTRATOR_VAULT_KEYS, or else a generated one."
    example = "orchestrator rotate-key"

    def handle(self, **_: object) -> None:
        check_vault_key()
        if not environment.read("VAULT_KEYS"):
            _add_key_to_file()
        count = sum(_encrypt_again(field) for field in encrypted_fields())
        self.stdout.write(f"Encrypted {pluralize(count, 'secret')} with the new key.")


def _add_key_to_file() -> None:
    if ServiceHeartbeat.is_alive(ServiceHeartbeat.WEB) or ServiceHeartbeat.is_alive(ServiceHeartbeat.SCHEDULER):
        raise CommandError("Stop the server first, since it would not know the new key.")
    # Keep the old keys. Older backups need them, and so do the remaining secrets if this command is interrupted.
    new_key = Fernet.generate_key().decode()
    keys.write_key_file(keys.VAULT_FILE, "\n".join([new_key, *keys.vault_keys()]))
    keys.vault.cache_clear()


def _encrypt_again(field: EncryptedField) -> int:
    """Reads and writes each secret of this field, which encrypts it with the newest key. Returns their number."""
    count = 0
    rows = field.model._base_manager.exclude(**{field.name: ""})
    for pk in list(rows.values_list("pk", flat=True)):
        row = rows.filter(pk=pk)
        # Lock the row, so that a change that a running server makes meanwhile is not overwritten.
        with transaction.atomic():
            secret = row.select_for_update().values_list(field.name, flat=True).first()
            if secret is not None:
                count += row.update(**{field.name: secret})
    return count
