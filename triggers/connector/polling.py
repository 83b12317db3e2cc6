"""One poll of a connection for all its triggers: reads each object whole, and only then compares and stores."""

import json
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import urlsplit

from orchestrator.access.models import digest
from orchestrator.config.json import as_plain_json
from orchestrator.outbound.errors import PollError
from orchestrator.text.strings import make_storable
from triggers.connector.contract import Change, Connector, Record
from triggers.connector.models import Connection, ConnectorTrigger, KnownRecord, Snapshot
from triggers.engine import intake
from triggers.engine.state import with_state
from triggers.polling.runner import Poll

MAX_RECORDS = 200_000
MAX_BYTES = 200 * 2**20
BATCH_SIZE = 200
SAMPLE = 20
# Asks for a little more than is new, in case the other side's clock is behind.
OVERLAP = timedelta(minutes=5)


def read_whole(driver: Connector, name: str, since: datetime | None = None) -> dict[str, str]:
    """Each record as JSON, by its id."""
    records, size = {}, 0
    for record_id, record in driver.read(name, since):
        if record_id in (None, "") or len(key := make_storable(str(record_id))) > 500:
            raise PollError(f"A record of {name} has no id, or one that is too long. Check its id_field.")
        records[key] = json.dumps(make_storable(as_plain_json(record)), sort_keys=True)
        size += len(records[key])
        if len(records) > MAX_RECORDS or size > MAX_BYTES:
            raise PollError(f"{name} has more than {MAX_RECORDS:,} records or {MAX_BYTES // 2**20} MB.")
    return records


def sample_of(records: dict[str, str]) -> list[Record]:
    return [json.loads(text) for text in list(records.values())[-SAMPLE:]]


def test_connection(connection: Connection) -> str:
    """Reads each object and fires nothing. It keeps a few records, to try filters on."""
    driver, counts = connection.driver, []
    for name in driver.object_names:
        records = read_whole(driver, name)
        Snapshot.objects.update_or_create(connection=connection, object=name, defaults={"sample": sample_of(records)})
        counts.append(f"{len(records):,} of {name}")
    return f"It works. Records found: {', '.join(counts)}."


def poll(connection: Connection, visit: Poll) -> None:
    by_object = defaultdict(list)
    for trigger in with_state(connection.triggers.all()):
        by_object[trigger.object].append(trigger)
    wanted = {name: triggers for name, triggers in by_object.items() if any(each.is_listening for each in triggers)}
    visit.was_idle, errors = not wanted, []
    for name, triggers in wanted.items():
        try:
            ObjectPoll(connection, name, triggers, was_failing=visit.failures > 0).run(visit)
        except PollError as error:
            if error.is_login or error.retry_after:
                raise
            errors.append(str(error))
    if errors:
        raise PollError(" ".join(errors), backs_off=len(errors) == len(wanted))


class ObjectPoll:
    def __init__(
        self, connection: Connection, name: str, triggers: list[ConnectorTrigger], *, was_failing: bool = False
    ) -> None:
        self.driver, self.name, self.triggers = connection.driver, name, triggers
        self.snapshot, _ = Snapshot.objects.get_or_create(connection=connection, object=name)
        address, settings = urlsplit(connection.url), self.driver.settings_of(name)
        source = [connection.connector, connection.host, address.path, settings.get("id_field")]
        query = address.query if connection.reveals("url") else ""
        manner = [query, connection.login, connection.options, settings]
        self.signature = "".join(digest(json.dumps(part, sort_keys=True))[:32] for part in (source, manner))
        # Read in another way, every record would look changed, so that is a new baseline. But where the edit
        # mends a connection that was failing, the records that are new have come in the meantime.
        self.is_mended = (
            was_failing
            and self.snapshot.signature != self.signature
            and self.snapshot.signature[:32] == self.signature[:32]
        )
        self.since = self.snapshot.polled_at if self.snapshot.signature == self.signature else None
        following = set(self.snapshot.followers.values_list("pk", flat=True)) if self.since or self.is_mended else set()
        # A paused trigger gets its events too, to wait, since the snapshot that it shares moves on.
        self.followers = [each for each in triggers if each.pk in following and not each.is_over]

    def changes(self) -> tuple[dict[str, str], list[str]]:
        """The records as they are, and the ids of those that differ from the snapshot."""
        records = read_whole(self.driver, self.name, self.since and self.since - OVERLAP)
        known = dict(self.snapshot.records.values_list("record_id", "digest"))
        reads_all = self.since is None or self.driver.reads_all(self.name)
        if self.since and reads_all and known.keys() - records.keys() and self.driver.may_miss_records():
            records |= read_whole(self.driver, self.name)
        differing = [key for key, text in records.items() if known.get(key) != digest(text)]
        return records, differing + (sorted(known.keys() - records.keys()) if reads_all else [])

    def compare(self, records: dict[str, str], ids: list[str]) -> Iterator[tuple[str, Change]]:
        before = dict(self.snapshot.records.filter(record_id__in=ids).values_list("record_id", "content"))
        for key in ids:
            if key not in records:
                yield key, Change("deleted", before[key])
            else:
                yield key, Change("updated" if key in before else "created", json.loads(records[key]), before.get(key))

    def fires(self, trigger: ConnectorTrigger, change: Change) -> bool:
        if self.is_mended and change.event != "created":
            return False
        return trigger.event in {change.event, *self.driver.events_of(self.name, change)} and trigger.matches(
            change.record
        )

    def run(self, visit: Poll) -> None:
        records, differing = self.changes()
        for start in range(0, len(differing), BATCH_SIZE):
            # A record's events and its new state are stored together, so a crash loses and doubles nothing.
            with visit.storing():
                self._store(records, differing[start : start + BATCH_SIZE], visit)
        self._fire_happenings(visit)
        with visit.storing():
            self.snapshot.signature, self.snapshot.polled_at = self.signature, visit.started_at
            self.snapshot.sample = sample_of(records) or self.snapshot.sample
            self.snapshot.save()
            self.snapshot.followers.add(*(each for each in self.triggers if each.is_listening))

    def _store(self, records: dict[str, str], ids: list[str], visit: Poll) -> None:
        for key, change in list(self.compare(records, ids)) if self.followers else ():
            for trigger in (each for each in self.followers if self.fires(each, change)):
                self._record(trigger, key, visit.started_at, change.record, change.previous)
        self.snapshot.records.filter(record_id__in=ids).delete()
        KnownRecord.objects.bulk_create(
            KnownRecord(
                snapshot=self.snapshot, record_id=key, digest=digest(records[key]), content=json.loads(records[key])
            )
            for key in ids
            if key in records
        )

    def _fire_happenings(self, visit: Poll) -> None:
        now, interval = visit.started_at, self.driver.connection.poll_every
        for happening in self.driver.happenings(self.name, self.since or now, now + interval):
            for trigger in (each for each in self.triggers if each.event == happening.event):
                if happening.at > now:
                    visit.again_at = min(happening.at, visit.again_at or happening.at)
                elif (
                    trigger in self.followers
                    and self.since
                    and happening.at > self.since
                    and trigger.matches(happening.record)
                ):
                    with visit.storing():
                        self._record(trigger, happening.record_id, happening.at, as_plain_json(happening.record))

    def _record(self, trigger: ConnectorTrigger, key: str, at: datetime, record: Record, previous: Any = None) -> None:
        data = trigger.event_data(key, record) | ({} if previous is None else {"previous": previous})
        intake.record(trigger, f"{self.name}:{key}:{trigger.event}:{at.isoformat()}", data, title=f"{self.name} {key}")
