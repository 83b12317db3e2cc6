"""Brings triggers, assets and queue elements over, all or nothing, as often as needed."""

import json
from collections import Counter
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone
from django.utils.crypto import salted_hmac

from operations.openorchestrator import translation
from operations.openorchestrator.database import Database, Row
from operations.openorchestrator.models import Imported
from operations.openorchestrator.names import our_name
from orchestrator.access.caller import Caller
from orchestrator.access.models import Folder, digest
from orchestrator.editing import registry
from orchestrator.editing.apply import Applier
from orchestrator.editing.entries import Entry
from orchestrator.text.words import error_messages, pluralize
from orchestrator.times.notation import format_datetime, in_zone
from queues import adding
from queues.models import Item, ItemStatus, Queue
from robots.models import Robot
from triggers.engine.models import Trigger
from triggers.engine.sources import source_of

ELEMENT_FIELDS = (
    "reference",
    "data",
    "status",
    "output",
    "error",
    "created_by",
    "created_at",
    "started_at",
    "finished_at",
)


@dataclass
class Report:
    counts: Counter[tuple[str, str]] = field(default_factory=Counter)
    firings: list[str] = field(default_factory=list)
    for_a_person: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        came = [f"{verb} {pluralize(count, noun)}" for (noun, verb), count in self.counts.items() if count]
        sections = {
            "What came": came or ["nothing new"],
            "Once they are enabled": self.firings,
            "What needs a person": self.for_a_person,
        }
        return "\n".join(
            f"{title}:" + "".join(f"\n  {line}" for line in dict.fromkeys(lines))
            for title, lines in sections.items()
            if lines
        )


class Importer:
    def __init__(self, database: Database, zone: ZoneInfo, folder: Folder) -> None:
        self.database, self.zone, self.folder = database, zone, folder
        self.applier, self.report, self.now = (
            Applier(Caller.command_line()),
            Report(),
            timezone.now().replace(microsecond=0),
        )
        self.triggers = {f"trigger:{UUID(str(row['id']))}": row for row in database.triggers()}
        # It is known by its triggers, since the first import may have been of a copy at another address.
        earlier = Imported.objects.filter(key__in=self.triggers).values_list("database", flat=True)
        self.identity = earlier.first() or database.identity

    def run(self, *, dry_run: bool) -> Report:
        credentials = self.database.credentials()  # First, since it checks the key.
        with transaction.atomic():
            for row in self.database.rows("Constants", "name"):
                self._put(
                    "assets",
                    f"constant:{row['name']}",
                    row["name"],
                    {"value": row["value"], "writable": True},
                    "constant",
                )
            for row in credentials:
                entry = {"username": row["username"], "password": row["password"], "writable": True}
                self._put("assets", f"credential:{row['name']}", row["name"], entry, "credential")
            self._elements()
            for key, row in self.triggers.items():
                self._trigger(key, row)
            self._report_deleted_triggers()
            transaction.set_rollback(dry_run)
        self.report.for_a_person += [
            "New triggers are disabled. Stop OpenOrchestrator's schedulers before you enable them.",
            "There a failed job stops its trigger. Here it goes on, unless you set disable_after_failures: 1.",
        ]
        return self.report

    def _put(self, list_name: str, key: str, name: str, entry: Entry, suffix: str = "", **at_first: Any) -> Any:
        """Creates it, or updates it if it has changed there since the last import."""
        config_list, key = registry.named(list_name), key[:300]
        # With a key, since an entry may hold a password.
        fingerprint = salted_hmac(
            "import", json.dumps(entry | {"starts_at": None}, sort_keys=True), algorithm="sha256"
        ).hexdigest()
        known = Imported.objects.filter(key=key).first()
        existing = config_list.rows().filter(pk=known.local_id).first() if known else None
        if known and existing and known.digest == fingerprint:
            return existing.specific()
        if existing is None:
            entry = {"name": self._free_name(list_name, name, suffix), "folder": self.folder.name, **at_first, **entry}
        change = self.applier.put(config_list, entry, existing)
        Imported(key, self.identity, fingerprint, change.subject.pk).save()
        self.report.counts[config_list.noun, change.verb] += change.verb != "unchanged"
        return change.subject

    def _free_name(self, list_name: str, name: str, suffix: str) -> str:
        config_list, wanted = registry.named(list_name), our_name(name)
        taken = config_list.rows().filter(
            name__startswith=wanted, **{"folder": self.folder} if config_list.named_per_folder else {}
        )
        names = set(taken.values_list("name", flat=True))
        candidates = [
            wanted,
            *([f"{wanted} ({suffix})"] if suffix else []),
            *(f"{wanted} ({n})" for n in range(2, len(names) + 3)),
        ]
        if (free := next(each for each in candidates if each not in names)) != name:
            self.report.for_a_person.append(f"The {config_list.noun} {name!r} is named {free!r} here.")
        return free

    def _ensure(self, list_name: str, name: str, **within: Any) -> Any:
        config_list = registry.named(list_name)
        if found := config_list.rows().filter(name=name, **within).first():
            return found
        self.report.counts[config_list.noun, "created"] += 1
        return self.applier.put(config_list, {"name": name, "folder": self.folder.name}, None).subject

    def _trigger(self, key: str, row: Row) -> None:
        name, counts = row["trigger_name"], self.report.counts.copy()
        try:
            with transaction.atomic():
                trigger = self._put("triggers", key, name, self._entry_of(row), enabled=False)
        except ValidationError as error:
            self.report.counts = counts
            self.report.for_a_person.append(f"The trigger {name!r} was left out. {' '.join(error_messages(error))}")
            return
        timetable = getattr(trigger, "timetable", None)
        first = next(timetable.job_times(self.now), None) if timetable else None
        when = f"next at {format_datetime(first, self.zone)}" if first else "its time has passed" if timetable else ""
        self.report.firings.append(
            f"{trigger.name}: {source_of(trigger).describe(trigger)}{f'; {when}' if when else ''}"
        )
        if (status := str(row["process_status"]).lower()) not in {"idle", "running"}:
            self.report.for_a_person.append(f"The trigger {trigger.name!r} was {status} there.")
        elif timetable and not first:
            self.report.for_a_person.append(
                f"The trigger {trigger.name!r} was due and had not run. Enable and Reset it to run it."
            )
        elif (
            "cron_expr" in row
            and in_zone(row["next_run"], self.zone) > self.now
            and not translation.fires_at(trigger.cron, row["next_run"])
        ):
            self.report.for_a_person.append(
                f"The trigger {trigger.name!r} had its next run set to {row['next_run']}. Use Set next run."
            )

    def _report_deleted_triggers(self) -> None:
        gone = Imported.objects.filter(key__startswith="trigger:", database=self.identity).exclude(
            key__in=self.triggers
        )
        self.report.for_a_person += (
            f"The trigger {trigger.name!r} has been deleted there. Delete it here too, unless you still want it."
            for trigger in Trigger.objects.filter(pk__in=gone.values("local_id")).order_by("name")
        )

    def _entry_of(self, row: Row) -> Entry:
        settings, name = translation.process_of(row), row["process_name"]
        process_key = f"process:{digest(json.dumps([name, settings]))}"
        process = self._put(
            "processes", process_key, name, settings, environment={"OPENORCHESTRATOR_PROCESS_NAME": name}
        )
        robots: list[Robot] = [self._ensure("robots", each) for each in translation.whitelist_of(row)]
        self.report.for_a_person += (
            f"The robot {each.name!r} needs a token and a worker." for each in robots if not each.tokens.exists()
        )
        if "queue_name" in row:
            self._ensure("queues", our_name(row["queue_name"]), folder=self.folder)
        shared = {
            "arguments": row["process_args"],
            "robots": [each.name for each in robots],
            "priority": row.get("priority") or 0,
        }
        return {
            "process": process.name,
            "timezone": str(self.zone),
            **shared,
            **translation.source_of(row, self.zone, self.now),
        }

    def _elements(self) -> None:
        queues: dict[str, Queue] = {}
        earlier = Imported.objects.filter(key__startswith="element:", database=self.identity)
        gone = set(earlier.values_list("key", flat=True))
        for rows in self.database.portions("Queues", "created_date"):
            for name in {row["queue_name"] for row in rows} - queues.keys():
                queues[name] = self._ensure("queues", our_name(name), folder=self.folder)
            by_key = {f"element:{UUID(str(row['id']))}": row for row in rows}
            self._store_elements(by_key, queues)
            gone -= by_key.keys()
        for key in gone:  # Deleted there since the last import, so it must not be worked on here.
            self.report.counts["queue item", "deleted"] += bool(
                _untouched().filter(uid=key.partition(":")[2]).delete()[0]
            )
        if count := Item.objects.filter(queue__in=queues.values(), status=ItemStatus.ABANDONED, job=None).count():
            self.report.for_a_person.append(
                f"{pluralize(count, 'queue item')} abandoned or in progress there. Check, then retry or mark as done."
            )

    def _store_elements(self, rows: dict[str, Row], queues: dict[str, Queue]) -> None:
        known = dict(Imported.objects.filter(key__in=rows).values_list("key", "digest"))
        differing = {key: mark for key, row in rows.items() if (mark := digest(repr(row))) != known.get(key)}
        items = {key: self._item(rows[key], queues[rows[key]["queue_name"]]) for key in differing}
        new = Item.objects.bulk_create([item for key, item in items.items() if key not in known])
        self.report.counts["queue item", "created"] += len(new)
        for item in (item for key, item in items.items() if key in known):
            values = {name: getattr(item, name) for name in (*ELEMENT_FIELDS, "is_available")}
            if _untouched().filter(uid=item.uid).update(**values):
                self.report.counts["queue item", "changed"] += 1
            else:
                self.report.for_a_person.append(
                    f"The element {item.uid} has changed both there and here. It is left as it is here."
                )
        marks = [Imported(key, self.identity, fingerprint, 0) for key, fingerprint in differing.items()]
        Imported.objects.bulk_create(marks, update_conflicts=True, unique_fields=["key"], update_fields=["digest"])
        for queue in {item.queue for item in items.values()}:
            adding.announce(queue, list(items.values()))

    def _item(self, row: Row, queue: Queue) -> Item:
        item = Item(
            queue=queue,
            uid=UUID(str(row["id"])),
            reference=(row["reference"] or "")[:500],
            data=row["data"],
            output=row["message"],
        )
        item.line_up()
        status = str(row["status"]).lower().replace(" ", "_")
        item.status = ItemStatus.ABANDONED if status == ItemStatus.IN_PROGRESS else ItemStatus(status)
        item.is_available, item.created_by = item.status == ItemStatus.NEW, (row["created_by"] or "")[:200]
        if item.status in {ItemStatus.FAILED, ItemStatus.ABANDONED}:
            item.error = row["message"] or ""
        times = [row[name] and in_zone(row[name], self.zone) for name in ("created_date", "start_date", "end_date")]
        item.created_at, item.started_at, item.finished_at = times
        return item


def _untouched() -> Any:
    return Item.objects.filter(job=None, attempts=None).exclude(status=ItemStatus.IN_PROGRESS)
