"""Remembers a webhook's latest calls that have made no event. Anybody can cause them, so only a few are kept."""

from collections.abc import Iterator
from datetime import datetime

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from orchestrator.text.strings import make_storable
from orchestrator.text.words import pluralize
from orchestrator.times.notation import format_datetime
from triggers.webhook.models import CallOutcome, WebhookTrigger

# Each outcome has this many rows, so that refused calls cannot push out the repeated ones.
MAX_ROWS = 20
MAX_REASON = 400


@transaction.atomic
def remember(trigger: WebhookTrigger, outcome: CallOutcome, reason: str) -> None:
    now = timezone.now()
    reason = make_storable(reason)[:MAX_REASON]
    calls = trigger.unrecorded_calls.filter(outcome=outcome)
    equal_calls = calls.filter(reason=reason, at__gte=now.replace(second=0, microsecond=0))
    if calls.filter(pk__in=equal_calls.order_by("pk")[:1]).update(at=now, count=F("count") + 1):
        return
    trigger.unrecorded_calls.create(outcome=outcome, reason=reason, at=now)
    calls.filter(pk__in=calls.order_by("-pk")[MAX_ROWS:]).delete()


def describe(trigger: WebhookTrigger, start: datetime, end: datetime) -> Iterator[str]:
    """Yields a sentence for each outcome that calls have had between the two times."""
    for outcome in CallOutcome.values:
        calls = list(trigger.unrecorded_calls.filter(outcome=outcome, at__gte=start, at__lt=end).order_by("at", "pk"))
        if calls:
            count = pluralize(sum(call.count for call in calls), f"{outcome} call")
            latest = calls[-1]
            yield f"It has had {count}, the latest at {format_datetime(latest.at, trigger.zone)}. {latest.reason}"
