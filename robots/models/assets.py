import json
from typing import Any

from django.db import models

from orchestrator.config.models import NamedPerFolder
from orchestrator.vault.fields import EncryptedField, SecretField
from robots.models.jobs import Job, Status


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
        """A running job may have read the password that is being replaced, so its log must still mask it."""
        if not self.password:
            return
        unfinished = Job.objects.filter(folder=self.folder_id, status__in=[Status.RUNNING, Status.LOST])
        for job in unfinished.only("former_secrets"):
            secrets = json.dumps([*json.loads(job.former_secrets or "[]"), self.password])
            unfinished.filter(pk=job.pk).update(former_secrets=secrets)
