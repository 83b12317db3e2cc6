"""Remembers which forms of the console have been sent. See `orchestrator.console.once`."""

from django.db import models
from django.utils import timezone


class Submission(models.Model):
    key = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(default=timezone.now)
    # A repeated request is sent to this page, with these messages. It is empty until the first request has ended.
    next_url = models.TextField(default="")
    messages = models.JSONField(default=list)  # Each is a level and escaped HTML.

    def __str__(self) -> str:
        return self.key
