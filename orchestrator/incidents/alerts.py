"""One alert when trouble starts and one when it ends. Both calls can be repeated freely."""

from collections.abc import Iterable

from django.db import transaction
from django.utils import timezone

from orchestrator.incidents.models import Alert, Channel, Delivery


@transaction.atomic
def started(
    key: str, folder_id: int, title: str, detail: str = "", *, link: str = "", notify: Iterable[Channel] = ()
) -> None:
    facts = {"folder_id": folder_id, "title": title, "detail": detail, "link": link}
    alert, is_new = Alert.objects.get_or_create(key=key, ended_at=None, defaults=facts)
    if is_new:
        channels = list(notify) or Channel.objects.filter(folder=folder_id, by_default=True)
        Delivery.objects.bulk_create(Delivery(alert=alert, channel=channel) for channel in channels)


def ended(*keys: str) -> None:
    for alert in Alert.objects.filter(key__in=keys, ended_at=None):
        with transaction.atomic():
            if Alert.objects.filter(pk=alert.pk, ended_at=None).update(ended_at=timezone.now()):
                told = alert.deliveries.values_list("channel", flat=True)
                Delivery.objects.bulk_create(
                    [Delivery(alert=alert, channel_id=channel, is_all_clear=True) for channel in told]
                )


def open_keys(prefix: str) -> set[str]:
    return set(Alert.objects.filter(key__startswith=prefix, ended_at=None).values_list("key", flat=True))


def forget(*keys: str) -> None:
    """Ends without a word, for trouble whose subject is gone rather than mended."""
    Alert.objects.filter(key__in=keys, ended_at=None).update(ended_at=timezone.now())
