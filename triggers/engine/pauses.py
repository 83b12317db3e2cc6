"""Disabling and enabling, with a record of when and why a trigger rested."""

from datetime import datetime

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from orchestrator.access import audit
from orchestrator.access.caller import Caller
from triggers.engine import evaluation, health
from triggers.engine.events import Outcome
from triggers.engine.models import Trigger
from triggers.engine.state import Pause, TriggerState


@transaction.atomic
def disable(trigger: Trigger, caller: Caller, reason: str = "", until: datetime | None = None) -> None:
    if until and until <= timezone.now():
        raise ValidationError({"until": "This time has passed."})
    _set_enabled(trigger, caller, enabled=False)
    trigger.pauses.filter(ended_at=None).update(reason=reason, until=until, by=caller.name)
    audit.record(caller, "disabled", trigger, {"reason": (None, reason)} if reason else None)


def backlog_size(trigger: Trigger) -> int:
    """The data that enabling would run. It may use the network."""
    return trigger.open_events.filter(is_durable=True).count() + trigger.source.backlog(trigger)


def enable(trigger: Trigger, caller: Caller, *, skip_backlog: bool = False) -> None:
    skips = skip_backlog and not (trigger.enabled and not trigger.state.failure)
    if skips:
        trigger.source.skip_backlog(trigger)
    with transaction.atomic():
        trigger.lock()
        state = TriggerState.lock(trigger)
        if skips:
            reason = f"{caller.name} chose to skip it when enabling the trigger."
            trigger.open_events.update(outcome=Outcome.SKIPPED, reason=reason, due_at=None)
        if state.failure:
            health.recover(trigger)
            state.save()
        _set_enabled(trigger, caller, enabled=True)
        audit.record(caller, "skipped the backlog of, and enabled," if skips else "enabled", trigger)
        evaluation.advance_on_commit(trigger.pk)


def _set_enabled(trigger: Trigger, caller: Caller, *, enabled: bool) -> None:
    Trigger.objects.filter(pk=trigger.pk).update(enabled=enabled)
    trigger.refresh_from_db()
    health.follow_edit(trigger, caller.name)


def end_those_that_are_over() -> None:
    for rest in Pause.objects.filter(ended_at=None, until__lte=timezone.now()).select_related("trigger"):
        enable(rest.trigger.specific(), Caller("the end of its pause"))
