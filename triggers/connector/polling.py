"""One poll of a connection, for all its triggers.

Each object is read to the end before anything is compared or stored, so a read that fails changes nothing.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from urllib.parse import urlsplit

from orchestrator.config.json import as_plain_json
from orchestrator.outbound.errors import PollError
from orchestrator.text.strings import make_storable
from orchestrator.vault.hashing import digest
from triggers.connector.contract import Change, Connector, Happening, Record
from triggers.connector.models import MAX_RECORD_ID, Connection, ConnectorTrigger, KnownRecord, Snapshot
from triggers.engine import intake
from triggers.engine.state import with_state
from triggers.polling.runner import Poll

MAX_RECORDS = 200_000
MAX_BYTES = 200 * 2**20
BATCH_SIZE = 200
SAMPLE_SIZE = 20
# A poll asks for changes from a little before the last poll, in case the other system's clock is behind.
CLOCK_MARGIN = timedelta(minutes=5)
# A snapshot's signature is two digests of this length. See `_signature`.
DIGEST_LENGTH = 32


def poll_connection(connection: Connection, poll: Poll) -> None:
    triggers_by_object = _triggers_of_watched_objects(connection)
    poll.was_idle = not triggers_by_object
    errors = []
    for name, triggers in triggers_by_object.items():
        try:
            ObjectPoll(connection, name, triggers, was_failing=poll.previous_failures > 0).run(poll)
        except PollError as error:
            # These two concern the whole connection, so the other objects are not tried.
            if error.is_login or error.retry_after:
                raise
            errors.append(str(error))
    if errors:
        # While some object can be read, the connection keeps its usual interval.
        raise PollError(" ".join(errors), backs_off=len(errors) == len(triggers_by_object))


def test_connection(connection: Connection) -> str:
    """Reads each object and fires nothing. It stores a sample of the records, to try conditions on."""
    connector = connection.driver
    counts = []
    for name in connector.object_names:
        records = _read_records(connector, name)
        Snapshot.objects.update_or_create(connection=connection, object=name, defaults={"sample": _sample(records)})
        counts.append(f"{len(records):,} of {name}")
    return f"It works. Records found: {', '.join(counts)}."


def backlog_size(trigger: ConnectorTrigger) -> int:
    """Counts the events that a poll would record for the trigger now."""
    object_poll = ObjectPoll(trigger.connection, trigger.object, [trigger])
    if not object_poll.recipients:
        return 0
    records, changed_ids = object_poll.read()
    count = 0
    for batch in _batches(changed_ids):
        for change in object_poll.changes(records, batch).values():
            if object_poll.should_fire(trigger, change):
                count += 1
    return count


class ObjectPoll:
    """The part of a poll that deals with one object. Its `records` are JSON texts, by record id."""

    def __init__(
        self, connection: Connection, name: str, triggers: list[ConnectorTrigger], *, was_failing: bool = False
    ) -> None:
        self.connector = connection.driver
        self.name = name
        self.triggers = triggers
        self.snapshot, _ = Snapshot.objects.get_or_create(connection=connection, object=name)
        self.signature = _signature(connection, self.connector, name)

        # With other settings every record could look changed, so the poll is a new baseline and fires nothing.
        has_same_settings = self.snapshot.signature == self.signature
        self.last_polled_at = self.snapshot.polled_at if has_same_settings else None
        # The exception is an edit that fixes a failing connection and still reads the same records.
        # A new id then means a record that was created during the failure, and it must not be lost.
        has_same_origin = self.snapshot.signature[:DIGEST_LENGTH] == self.signature[:DIGEST_LENGTH]
        self.is_first_after_fix = was_failing and has_same_origin and not has_same_settings

        # These triggers get events. A paused one is among them, and its events wait. It would
        # otherwise miss the changes, because the snapshot that it shares with other triggers moves on.
        self.recipients: list[ConnectorTrigger] = []
        if self.last_polled_at or self.is_first_after_fix:
            with_baseline = set(self.snapshot.triggers_with_baseline.values_list("pk", flat=True))
            self.recipients = [trigger for trigger in triggers if trigger.pk in with_baseline and not trigger.is_over]

    def run(self, poll: Poll) -> None:
        records, changed_ids = self.read()
        for batch in _batches(changed_ids):
            # A record's events and its new content are stored together, so a crash loses and repeats nothing.
            with poll.storing():
                self._record_changes(records, batch, poll.started_at)
                self._store_records(records, batch)
        self._record_happenings(poll)
        with poll.storing():
            self.snapshot.signature = self.signature
            self.snapshot.polled_at = poll.started_at
            self.snapshot.sample = _sample(records) or self.snapshot.sample
            self.snapshot.save()
            listening = [trigger for trigger in self.triggers if trigger.is_listening]
            self.snapshot.triggers_with_baseline.add(*listening)

    def read(self) -> tuple[dict[str, str], list[str]]:
        """Returns the current records, and the ids of those that were created, updated or deleted."""
        since = self.last_polled_at - CLOCK_MARGIN if self.last_polled_at else None
        records = _read_records(self.connector, self.name, since)
        known_digests = dict(self.snapshot.records.values_list("record_id", "digest"))

        missing_ids: set[str] = set()
        if since is None or self.connector.reads_all(self.name):
            missing_ids = known_digests.keys() - records.keys()
        if since and missing_ids and self.connector.may_miss_records():
            # A record can move to an earlier page during a read. It is deleted only if a second read misses it too.
            records |= _read_records(self.connector, self.name)
            missing_ids -= records.keys()

        changed_ids = [record_id for record_id, text in records.items() if known_digests.get(record_id) != digest(text)]
        return records, changed_ids + sorted(missing_ids)

    def changes(self, records: dict[str, str], ids: list[str]) -> dict[str, Change]:
        """Compares these records with the snapshot."""
        known = dict(self.snapshot.records.filter(record_id__in=ids).values_list("record_id", "content"))
        changes = {}
        for record_id in ids:
            if record_id not in records:
                changes[record_id] = Change("deleted", known[record_id])
            elif record_id in known:
                changes[record_id] = Change("updated", json.loads(records[record_id]), known[record_id])
            else:
                changes[record_id] = Change("created", json.loads(records[record_id]))
        return changes

    def should_fire(self, trigger: ConnectorTrigger, change: Change) -> bool:
        if self.is_first_after_fix and change.event != "created":
            return False
        events = {change.event, *self.connector.events_of(self.name, change)}
        return trigger.event in events and trigger.matches(change.record)

    def _record_changes(self, records: dict[str, str], ids: list[str], at: datetime) -> None:
        if not self.recipients:
            return
        for record_id, change in self.changes(records, ids).items():
            for trigger in self.recipients:
                if self.should_fire(trigger, change):
                    self._record_event(trigger, record_id, at, change.record, change.previous)

    def _store_records(self, records: dict[str, str], ids: list[str]) -> None:
        self.snapshot.records.filter(record_id__in=ids).delete()
        rows = []
        for record_id in ids:
            if record_id in records:
                text = records[record_id]
                rows.append(
                    KnownRecord(
                        snapshot=self.snapshot, record_id=record_id, digest=digest(text), content=json.loads(text)
                    )
                )
        KnownRecord.objects.bulk_create(rows)

    def _record_happenings(self, poll: Poll) -> None:
        now = poll.started_at
        # It looks one interval ahead, so that the next poll can be planned for the time of a happening.
        end = now + self.connector.connection.poll_every
        for happening in self.connector.happenings(self.name, self.last_polled_at or now, end):
            for trigger in self.triggers:
                if trigger.event != happening.event:
                    continue
                if happening.at > now:
                    poll.poll_again_by(happening.at)
                elif self._should_fire_for_happening(trigger, happening):
                    with poll.storing():
                        self._record_event(trigger, happening.record_id, happening.at, as_plain_json(happening.record))

    def _should_fire_for_happening(self, trigger: ConnectorTrigger, happening: Happening) -> bool:
        if trigger not in self.recipients or self.last_polled_at is None:
            return False
        return happening.at > self.last_polled_at and trigger.matches(happening.record)

    def _record_event(
        self, trigger: ConnectorTrigger, record_id: str, at: datetime, record: Record, previous: Record | None = None
    ) -> None:
        data = trigger.event_data(record_id, record)
        if previous is not None:
            data["previous"] = previous
        key = f"{self.name}:{record_id}:{trigger.event}:{at.isoformat()}"
        intake.record(trigger, key, data, title=f"{self.name} {record_id}")


def _triggers_of_watched_objects(connection: Connection) -> dict[str, list[ConnectorTrigger]]:
    """Groups the triggers by object. An object is left out if none of its triggers is active."""
    by_object = defaultdict(list)
    for trigger in with_state(connection.triggers.all()):
        by_object[trigger.object].append(trigger)
    return {name: triggers for name, triggers in by_object.items() if any(trigger.is_listening for trigger in triggers)}


def _signature(connection: Connection, connector: Connector, name: str) -> str:
    """Returns two digests in one string: of where the records come from, and of how they are read."""
    url = urlsplit(connection.url)
    settings = connector.settings_of(name)
    origin = [connection.connector, connection.host, url.path, settings.get("id_field")]
    # The query of a secret URL may be a token, and a new token does not change the records.
    query = url.query if connection.may_show("url") else ""
    read_settings = [query, connection.login, connection.options, settings]
    return _short_digest(origin) + _short_digest(read_settings)


def _short_digest(values: object) -> str:
    return digest(json.dumps(values, sort_keys=True))[:DIGEST_LENGTH]


def _read_records(connector: Connector, name: str, since: datetime | None = None) -> dict[str, str]:
    """Returns each record as JSON text, by its id. Text takes much less memory than parsed records."""
    records = {}
    size = 0
    for raw_id, record in connector.read(name, since):
        record_id = "" if raw_id is None else make_storable(str(raw_id))
        if not record_id or len(record_id) > MAX_RECORD_ID:
            raise PollError(f"A record of {name} has no id, or one that is too long. Check its id_field.")
        text = json.dumps(make_storable(as_plain_json(record)), sort_keys=True)
        records[record_id] = text
        size += len(text)
        if len(records) > MAX_RECORDS or size > MAX_BYTES:
            raise PollError(f"{name} has more than {MAX_RECORDS:,} records or {MAX_BYTES // 2**20} MB.")
    return records


def _sample(records: dict[str, str]) -> list[Record]:
    return [json.loads(text) for text in list(records.values())[-SAMPLE_SIZE:]]


def _batches(ids: list[str]) -> Iterator[list[str]]:
    for start in range(0, len(ids), BATCH_SIZE):
        yield ids[start : start + BATCH_SIZE]
