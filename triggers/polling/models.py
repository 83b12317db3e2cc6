"""When each mailbox, watched folder and connection is polled next, who polls it now, and how it last went."""

from datetime import timedelta
from typing import Any, ClassVar

from django.db import models
from django.db.models.functions import Coalesce, Least
from django.utils import timezone

from orchestrator.incidents import alerts
from orchestrator.vault.fields import SecretField

# Jobs that end together are followed up by one visit.
FOLLOW_UP_AFTER = timedelta(seconds=1)


class PollState(models.Model):
    subject = models.CharField(max_length=80, primary_key=True)  # a model's label and a key
    due_at = models.DateTimeField(default=timezone.now, db_index=True)
    follow_up_at = models.DateTimeField(null=True)  # to mark, move or delete, without looking for more
    lease = models.CharField(max_length=32, default="")
    leased_until = models.DateTimeField(null=True)
    last_good_at = models.DateTimeField(null=True)
    last_error = models.TextField(default="")
    failures = models.PositiveIntegerField(default=0)
    tokens = SecretField(default="", editable=False)  # those that OAuth has handed out

    def __str__(self) -> str:
        return self.subject

    @property
    def alert_key(self) -> str:
        return f"poll:{self.subject}"

    @property
    def status(self) -> str:
        return "failing" if self.last_error else "working" if self.last_good_at else "not polled yet"


class Polled(models.Model):
    """Something that is asked, from time to time, what is new. It has `poll_every`."""

    poller: ClassVar[str]  # the dotted path of what polls it
    backs_off: ClassVar[bool] = True

    class Meta:
        abstract = True

    def delete(self, *args: Any, **kwargs: Any) -> tuple[int, dict[str, int]]:
        alerts.forget(PollState(self.poll_subject).alert_key)
        self.polls.delete()
        return super().delete(*args, **kwargs)

    @property
    def poll_subject(self) -> str:
        return f"{self._meta.label_lower}:{self.pk}"

    @property
    def polls(self) -> models.QuerySet[PollState]:
        return PollState.objects.filter(pk=self.poll_subject)

    def poll_soon(self) -> None:
        """After an edit, which may have mended what was wrong."""
        PollState.objects.update_or_create(pk=self.poll_subject, defaults={"due_at": timezone.now()})

    def follow_up_soon(self) -> None:
        soon = models.Value(timezone.now() + FOLLOW_UP_AFTER)
        self.polls.filter(failures=0).update(follow_up_at=Least(Coalesce("follow_up_at", soon), soon))


def polls_of(subjects: list[Any]) -> list[PollState | None]:
    found = PollState.objects.defer("tokens").in_bulk([each.poll_subject for each in subjects if each])
    return [found.get(each.poll_subject) if each else None for each in subjects]
