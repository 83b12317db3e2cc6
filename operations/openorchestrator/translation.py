"""From OpenOrchestrator's rows to entries of ours. No database."""

import json
import re
from datetime import datetime, tzinfo

from django.core.exceptions import ValidationError

from operations.openorchestrator.database import Row
from operations.openorchestrator.names import our_name
from orchestrator.editing.entries import Entry
from orchestrator.times.notation import in_zone
from triggers.calendars.opening import seconds_of
from triggers.schedule import cron


def whitelist_of(row: Row) -> list[str]:
    return [our_name(name) for name in json.loads(row.get("scheduler_whitelist") or "null") or [] if name.strip()]


def process_of(row: Row) -> Entry:
    source = (
        {"git": {"url": row["process_path"], "ref": row.get("git_branch") or ""}}
        if row["is_git_repo"]
        else {"script": row["process_path"]}
    )
    return {"style": "openorchestrator", "blocking": bool(row["is_blocking"]), **source}


def source_of(row: Row, zone: tzinfo, now: datetime) -> Entry:
    if "queue_name" in row:
        return {"queue": {"queue": our_name(row["queue_name"]), "min_items": max(1, row["min_batch_size"])}}
    first = in_zone(row["next_run"].replace(microsecond=0), zone)
    # Its next run may have been put off by hand.
    start = {"starts_at": first.isoformat() if first > now else None}
    if "cron_expr" not in row:
        return {"schedule": {"once": first.isoformat()}, "starts_at": min(first, now).isoformat()}
    return {"schedule": {"cron": our_cron(row["cron_expr"], row["next_run"])}} | start


def our_cron(expression: str, next_run: datetime) -> str:
    """Six fields have the seconds first in later versions and last in earlier ones. Its next run tells which."""
    fields = expression.split()
    if len(fields) != 6:
        return _weekdays_by_name(fields) if len(fields) == 5 and "l" in fields[4].lower() else expression.strip()
    readings = [_five_or_quartz(fields[0], fields[1:]), _five_or_quartz(fields[5], fields[:5])]
    return next((reading for reading in readings if fires_at(reading, next_run)), readings[0])


def _weekdays_by_name(fields: list[str]) -> str:
    weekday = re.sub(r"(?i)\bl(\d)", r"\1L", fields[4])
    return " ".join(
        [*fields[:4], re.sub(r"(?<![#/\d])[0-7](?!\d)", lambda n: cron.FROM_SUNDAY[int(n[0]) % 7][:3].upper(), weekday)]
    )


def _five_or_quartz(second: str, five: list[str]) -> str:
    """Quartz counts its weekdays from 1, so they are written by name."""
    return " ".join(five) if second == "0" else f"{second} {_weekdays_by_name(five)}"


def fires_at(expression: str, wall: datetime) -> bool:
    try:
        rule = cron.parse(expression)
    except ValidationError:
        return False
    return rule.fires_on(wall.date()) and seconds_of(wall.time()) in rule.times
