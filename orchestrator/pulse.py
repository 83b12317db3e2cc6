"""Since when each part of the server has been working without a break."""

from datetime import datetime, timedelta

from django.db import models
from django.db.models import Case, F, Value, When
from django.utils import timezone

LONGEST_PAUSE = timedelta(seconds=5)


class Pulse(models.Model):
    WEB = "web"
    SCHEDULER = "scheduler"

    part = models.CharField(max_length=20, primary_key=True)
    since = models.DateTimeField()
    at = models.DateTimeField()

    def __str__(self) -> str:
        return self.part

    @classmethod
    def beat(cls, part: str, longest_pause: timedelta = LONGEST_PAUSE) -> None:
        now = timezone.now()
        since = Case(When(at__lt=now - longest_pause, then=Value(now)), default=F("since"))
        if not cls.objects.filter(part=part).update(at=now, since=since):
            cls.objects.get_or_create(part=part, defaults={"since": now, "at": now})

    @classmethod
    def last(cls, part: str) -> datetime | None:
        return cls.objects.filter(part=part).values_list("at", flat=True).first()

    @classmethod
    def is_alive(cls, part: str) -> bool:
        return cls.objects.filter(part=part, at__gte=timezone.now() - LONGEST_PAUSE).exists()
