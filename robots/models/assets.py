"""Settings and credentials that scripts read while they run."""

import json
from typing import Any

from django.db import models

from orchestrator.config.models import NamedPerFolder
from orchestrator.vault.fields import EncryptedField, SecretField
from robots.models.jobs import MAY_BE_RUNNING, Job


class Asset(NamedPerFolder):
    value = EncryptedField(blank=True, help_text="A setting that members of the folder may see.")
    username = EncryptedField(blank=True, help_text="The user name, if this asset is a credential.")
    password = SecretField(
        blank=True,
        help_text="A password or key. It is never shown, and is masked in logs.",
    )
    writable = models.BooleanField(default=False, help_text="Allow jobs to change this asset.")

    alternatives = (("value", "password"),)

    def save(self, **kwargs: Any) -> None:
        stored = self.stored()
        if stored and (stored.password != self.password or stored.folder_id != self.folder_id):
            stored._add_password_to_former_secrets()
        super().save(**kwargs)

    def delete(self, using: object = None, keep_parents: bool = False) -> tuple[int, dict[str, int]]:
        self._add_password_to_former_secrets()
        return super().delete(using, keep_parents)

    def _add_password_to_former_secrets(self) -> None:
        """A running job may already have read the old password, so its log must still mask it."""
        if not self.password:
            return
        jobs = Job.objects.filter(folder=self.folder_id, status__in=MAY_BE_RUNNING)
        for job in jobs.only("former_secrets"):
            secrets = [*job.read_former_secrets(), self.password]
            jobs.filter(pk=job.pk).update(former_secrets=json.dumps(secrets))
