"""An error of a poll that concerns one trigger, while its mailbox or connection works for the others."""

from orchestrator.incidents import tracking
from orchestrator.incidents.models import Incident, Kind
from orchestrator.text.strings import make_storable
from triggers.engine import incidents, state
from triggers.engine.models import Trigger

TOPIC = "poll"


def report(trigger: Trigger, message: str) -> None:
    """Call it in a transaction."""
    message = make_storable(message)
    with state.locked(trigger):
        trigger.health.set_poll_error(message)
    incidents.report(trigger, Kind.SOURCE_FAILING, TOPIC, f"Trigger {trigger.name} cannot be polled", message)


def resolve(trigger: Trigger) -> None:
    """Call it in a transaction, after a poll that has worked for the trigger."""
    with state.locked(trigger):
        trigger.health.set_poll_error("")
    incidents.resolve(trigger, TOPIC)


def forget(trigger: Trigger, reason: str) -> None:
    """Drops an error that may no longer apply. If it does, the next poll reports it again."""
    with state.locked(trigger):
        trigger.health.set_poll_error("")
    tracking.dismiss_silently(Incident.objects.filter(key=incidents.key_of(trigger, TOPIC)), reason)
