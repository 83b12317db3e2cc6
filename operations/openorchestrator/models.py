from django.db import models


class Imported(models.Model):
    """What has come from OpenOrchestrator, so that another import doubles nothing and undoes no edit."""

    key = models.CharField(max_length=300, primary_key=True)  # its kind and its id there
    database = models.CharField(max_length=16)
    digest = models.CharField(max_length=64)  # of how it was there at the last import
    local_id = models.BigIntegerField()

    def __str__(self) -> str:
        return self.key
