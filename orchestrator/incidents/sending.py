"""Delivers alerts, each channel's in order and apart from every other channel's."""

from datetime import timedelta

from django.conf import settings
from django.db.models import Min, QuerySet
from django.utils import timezone

from orchestrator.incidents.models import Channel, Delivery
from worker.backoff import back_off

LEASE = timedelta(minutes=2)
FIRST_DELAY = timedelta(seconds=5)
LONGEST_DELAY = timedelta(minutes=10)
GIVE_UP_AFTER = timedelta(days=3)


def send(channel: Channel, title: str, body: str, *, good_news: bool) -> bool:
    import apprise  # Slow to import, and most processes never need it.

    return bool(
        apprise.Apprise(channel.url).notify(
            title=" ".join(title.split()),
            body=body or title,
            body_format=apprise.NotifyFormat.TEXT,
            notify_type=apprise.NotifyType.SUCCESS if good_news else apprise.NotifyType.FAILURE,
        )
    )


def due() -> QuerySet[Delivery]:
    """Only a channel's oldest, so that the all-clear never overtakes its alert."""
    oldest = Delivery.objects.filter(due_at__isnull=False).values("channel").annotate(first=Min("pk"))
    return Delivery.objects.filter(pk__in=oldest.values("first"), due_at__lte=timezone.now())


def drain(channel_id: int) -> None:
    while delivery := due().filter(channel=channel_id).select_related("alert", "channel").first():
        row = Delivery.objects.filter(pk=delivery.pk)
        if not row.filter(due_at=delivery.due_at).update(due_at=timezone.now() + LEASE):
            return
        alert = delivery.alert
        title = f"Resolved: {alert.title}" if delivery.is_all_clear else alert.title
        link = settings.PUBLIC_URL and alert.link and settings.PUBLIC_URL + alert.link
        body = "\n\n".join(filter(None, ["" if delivery.is_all_clear else alert.detail, link]))
        if send(delivery.channel, title, body, good_news=delivery.is_all_clear):
            row.update(due_at=None, sent_at=timezone.now())
            continue
        now = timezone.now()
        retry_at = now + back_off(delivery.attempts + 1, FIRST_DELAY, LONGEST_DELAY)
        is_stale = now - (alert.ended_at or alert.started_at) > GIVE_UP_AFTER
        row.update(attempts=delivery.attempts + 1, due_at=None if is_stale else retry_at)
