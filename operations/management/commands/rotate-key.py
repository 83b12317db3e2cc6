from typing import Any

from cryptography.fernet import Fernet
from django.core.management.base import CommandError
from django.db import transaction

from orchestrator import environment
from orchestrator.management.base import ProductCommand
from orchestrator.services.heartbeat import ServiceHeartbeat
from orchestrator.services.setup import check_vault_key
from orchestrator.text.words import pluralize
from orchestrator.vault import keys
from orchestrator.vault.fields import encrypted_fields


class Command(ProductCommand):
    help = "Encrypts all secrets with a new key: the first of ORCHESTRATOR_VAULT_KEYS, or one that it makes."
    example = "orchestrator rotate-key"

    def handle(self, **_: Any) -> None:
        check_vault_key()
        if not environment.variable("VAULT_KEYS"):
            if ServiceHeartbeat.is_alive(ServiceHeartbeat.WEB) or ServiceHeartbeat.is_alive(ServiceHeartbeat.SCHEDULER):
                raise CommandError("Stop the server first, since it would not know the new key.")
            # The old ones stay, for older backups and in case this is cut short.
            keys.write_key_file(keys.VAULT_FILE, "\n".join([Fernet.generate_key().decode(), *keys.vault_keys()]))
            keys.vault.cache_clear()
        count = 0
        for field in encrypted_fields():
            rows = field.model._base_manager.exclude(**{field.name: ""})
            for pk in list(rows.values_list("pk", flat=True)):
                with transaction.atomic():
                    for secret in rows.filter(pk=pk).select_for_update().values_list(field.name, flat=True):
                        count += rows.filter(pk=pk).update(**{field.name: secret})
        self.stdout.write(f"Encrypted {pluralize(count, 'secret')} with the new key.")
