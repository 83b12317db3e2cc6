"""Remembers what has been imported from OpenOrchestrator."""

from django.db import models


class Imported(models.Model):
    """One imported object. With this, a second import creates no duplicate and overwrites no edit without need."""

    key = models.CharField(max_length=300, primary_key=True)  # Its kind and its id in OpenOrchestrator.
    database = models.CharField(max_length=16)  # Identifies the database that it came from.
    digest = models.CharField(max_length=64)  # A hash of what it was in OpenOrchestrator at the last import.
    local_id = models.BigIntegerField()  # The id of our object. It is 0 for a queue item, which is found by its uid.

    def __str__(self) -> str:
        return self.key
