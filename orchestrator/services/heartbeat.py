"""Since when each service of the server has been working without a break."""

from datetime import datetime, timedelta

from django.db import models
from django.db.models import Case, F, Value, When
from django.utils import timezone

LONGEST_PAUSE = timedelta(seconds=5)


class ServiceHeartbeat(models.Model):
    WEB = "web"
    SCHEDULER = "scheduler"

    service = models.CharField(max_length=20, primary_key=True)
    since = models.DateTimeField()
    at = models.DateTimeField()

    def __str__(self) -> str:
        return self.service

    @classmethod
    def beat(cls, service: str, longest_pause: timedelta = LONGEST_PAUSE) -> None:
        now = timezone.now()
        since = Case(When(at__lt=now - longest_pause, then=Value(now)), default=F("since"))
        if not cls.objects.filter(service=service).update(at=now, since=since):
            cls.objects.get_or_create(service=service, defaults={"since": now, "at": now})

    @classmethod
    def last(cls, service: str) -> datetime | None:
        return cls.objects.filter(service=service).values_list("at", flat=True).first()

    @classmethod
    def is_alive(cls, service: str) -> bool:
        return cls.objects.filter(service=service, at__gte=timezone.now() - LONGEST_PAUSE).exists()
