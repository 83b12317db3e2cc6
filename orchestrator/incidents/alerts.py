"""Sends one alert when an incident starts and one when it ends.

A key identifies the incident. Calling a function again with the same key sends nothing more.
"""

from collections.abc import Iterable

from django.db import transaction
from django.utils import timezone

from orchestrator.incidents.models import Alert, Channel, Delivery


@transaction.atomic
def open_alert(
    key: str, folder_id: int, title: str, detail: str = "", *, link: str = "", notify: Iterable[Channel] = ()
) -> None:
    """Opens an alert for the channels in `notify`, or else for the folder's default channels."""
    fields = {"folder_id": folder_id, "title": title, "detail": detail, "link": link}
    alert, is_new = Alert.objects.get_or_create(key=key, ended_at=None, defaults=fields)
    if is_new:
        channels = list(notify) or Channel.objects.filter(folder=folder_id, by_default=True)
        Delivery.objects.bulk_create(Delivery(alert=alert, channel=channel) for channel in channels)


def resolve(*keys: str) -> None:
    """Closes the alerts, and sends "Resolved" to the channels that each alert went to."""
    for alert in Alert.objects.filter(key__in=keys, ended_at=None):
        with transaction.atomic():
            # If two processes close the same alert, only one of them updates the row.
            updated = Alert.objects.filter(pk=alert.pk, ended_at=None).update(ended_at=timezone.now())
            if not updated:
                continue
            channel_ids = alert.deliveries.values_list("channel", flat=True)
            Delivery.objects.bulk_create(
                [Delivery(alert=alert, channel_id=channel_id, is_resolution=True) for channel_id in channel_ids]
            )


def open_keys(prefix: str) -> set[str]:
    open_alerts = Alert.objects.filter(key__startswith=prefix, ended_at=None)
    return set(open_alerts.values_list("key", flat=True))


def close_silently(*keys: str) -> None:
    """Closes the alerts without sending "Resolved". Use it when their subject is gone, not fixed."""
    Alert.objects.filter(key__in=keys, ended_at=None).update(ended_at=timezone.now())
