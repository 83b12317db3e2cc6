from typing import Any

from triggers.connector.models import Connection, ConnectorTrigger, Snapshot
from triggers.connector.polling import BATCH_SIZE, ObjectPoll
from triggers.engine.sources import Source


class ConnectorSource(Source[ConnectorTrigger]):
    kind = "connector"
    model = ConnectorTrigger
    label = "Connector"
    summary = "When a record changes in an API, a database or a calendar."
    icon = "cable"

    def describe(self, trigger: ConnectorTrigger) -> str:
        what = trigger.event if trigger.event.startswith(trigger.object) else f"{trigger.object} {trigger.event}"
        return f"On {what} in {trigger.connection}{trigger.where_in_words()}"

    def polled(self, trigger: ConnectorTrigger) -> Connection:
        return trigger.connection

    def after_edit(self, trigger: ConnectorTrigger) -> None:
        own = Snapshot.objects.filter(connection=trigger.connection_id, object=trigger.object)
        trigger.snapshots.remove(*trigger.snapshots.exclude(pk__in=own))
        if trigger.enabled and not (
            trigger.snapshots.exists() and trigger.connection.polls.filter(failures__gt=0).exists()
        ):
            trigger.connection.poll_soon()

    def backlog(self, trigger: ConnectorTrigger) -> int:
        if not (poll := ObjectPoll(trigger.connection, trigger.object, [trigger])).followers:
            return 0
        records, ids = poll.changes()
        portions = (poll.compare(records, ids[start : start + BATCH_SIZE]) for start in range(0, len(ids), BATCH_SIZE))
        return sum(poll.fires(trigger, change) for portion in portions for _, change in portion)

    def skip_backlog(self, trigger: ConnectorTrigger) -> None:
        trigger.snapshots.clear()

    def test_event(self, trigger: ConnectorTrigger) -> dict[str, Any]:
        sample = trigger.connection.sample_of(trigger.object)
        return trigger.event_data("test", next((record for record in sample if trigger.matches(record)), {}))
