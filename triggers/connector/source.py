from datetime import datetime

from pydantic import JsonValue

from orchestrator.editing import registry
from triggers.connector.editing import ConnectionRules
from triggers.connector.models import Connection, ConnectorTrigger, Snapshot
from triggers.connector.polling import BATCH_SIZE, ObjectPoll
from triggers.engine import sources
from triggers.engine.shapes import PolledSource

registry.register("connections", Connection, ConnectionRules())


@sources.register
class ConnectorSource(PolledSource[ConnectorTrigger]):
    model = ConnectorTrigger
    label = "Connector"
    summary = "When a record changes in an API, a database or a calendar."
    icon = "cable"
    position = 40

    def describe(self, trigger: ConnectorTrigger) -> str:
        what = trigger.event if trigger.event.startswith(trigger.object) else f"{trigger.object} {trigger.event}"
        return f"On {what} in {trigger.connection}{trigger.where_in_words()}"

    def polled(self, trigger: ConnectorTrigger) -> Connection:
        return trigger.connection

    def on_saved(self, trigger: ConnectorTrigger, now: datetime) -> None:
        own = Snapshot.objects.filter(connection=trigger.connection_id, object=trigger.object)
        trigger.snapshots.remove(*trigger.snapshots.exclude(pk__in=own))
        if trigger.enabled and not (
            trigger.snapshots.exists() and trigger.connection.polls.filter(failures__gt=0).exists()
        ):
            trigger.connection.poll_soon()

    def backlog_size(self, trigger: ConnectorTrigger) -> int:
        if not (poll := ObjectPoll(trigger.connection, trigger.object, [trigger])).followers:
            return 0
        records, ids = poll.changes()
        portions = (poll.compare(records, ids[start : start + BATCH_SIZE]) for start in range(0, len(ids), BATCH_SIZE))
        return sum(poll.fires(trigger, change) for portion in portions for _, change in portion)

    def skip_backlog(self, trigger: ConnectorTrigger) -> None:
        trigger.snapshots.clear()

    def test_data(self, trigger: ConnectorTrigger) -> dict[str, JsonValue]:
        sample = trigger.connection.sample_of(trigger.object)
        return trigger.event_data("test", next((record for record in sample if trigger.matches(record)), {}))
