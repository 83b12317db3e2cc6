"""The source of connector triggers. Their events are recorded by `triggers.connector.polling`."""

from datetime import datetime

from orchestrator.editing import registry
from orchestrator.text.json_value import JsonValue
from triggers.connector import polling
from triggers.connector.editing import ConnectionRules
from triggers.connector.models import Connection, ConnectorTrigger, Snapshot
from triggers.engine import sources
from triggers.engine.shapes import PolledSource

# The app imports each kind's `source` module when it starts, so this is where the kind adds its own
# configuration list. This call gives connections their YAML key, API routes and CSV import.
registry.register("connections", Connection, ConnectionRules())


@sources.register
class ConnectorSource(PolledSource[ConnectorTrigger]):
    model = ConnectorTrigger
    label = "Connector"
    summary = "When a record changes in an API, a database or a calendar."
    icon = "cable"
    position = 40

    def describe(self, trigger: ConnectorTrigger) -> str:
        event = trigger.event
        # A connector's own event may name the object already, as in "ticket closed".
        if not event.startswith(trigger.object):
            event = f"{trigger.object} {event}"
        return f"On {event} in {trigger.connection}{trigger.describe_conditions()}"

    def polled(self, trigger: ConnectorTrigger) -> Connection:
        return trigger.connection

    def on_saved(self, trigger: ConnectorTrigger, now: datetime) -> None:
        # If the trigger now watches another connection or object, it needs a new baseline.
        current = Snapshot.objects.filter(connection=trigger.connection_id, object=trigger.object)
        trigger.snapshots.remove(*trigger.snapshots.exclude(pk__in=current))
        if not trigger.enabled:
            return
        # Editing a trigger does not fix a failing connection, so its back-off is kept.
        # The exception is a trigger without a baseline, which should get one as early as possible.
        if trigger.snapshots.exists() and trigger.connection.polls.filter(failures__gt=0).exists():
            return
        trigger.connection.poll_soon()

    def backlog_size(self, trigger: ConnectorTrigger) -> int:
        return polling.backlog_size(trigger)

    def skip_backlog(self, trigger: ConnectorTrigger) -> None:
        # The next poll is then the trigger's baseline, and fires nothing.
        trigger.snapshots.clear()

    def test_data(self, trigger: ConnectorTrigger) -> dict[str, JsonValue]:
        for record in trigger.connection.sample_of(trigger.object):
            if trigger.matches(record):
                return trigger.event_data("test", record)
        return trigger.event_data("test", {})
