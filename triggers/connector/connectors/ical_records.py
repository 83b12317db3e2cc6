"""Converts the events of a calendar feed to records."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

import icalendar

from triggers.calendars.ical import ORIGINAL_UID, PARSE_ERRORS
from triggers.connector.contract import Record

T = TypeVar("T")


def series_id(event: icalendar.Event, record: Record) -> str:
    """It differs from the record's `uid` if several events of the feed share that."""
    return str(event.get("uid") or record["uid"])


def id_of(event: icalendar.Event, record: Record) -> str:
    return f"{series_id(event, record)} {record['recurrence_id'] or ''}".strip()


def to_record(event: icalendar.Event) -> Record:
    """The record leaves out DTSTAMP and similar properties, because they change with every download."""
    summary = str(event.get("summary", ""))
    start = _or_none(lambda: event.decoded("dtstart").isoformat())
    return {
        "uid": str(event.get(ORIGINAL_UID, event.get("uid", ""))) or f"{summary} at {start}",
        "summary": summary,
        "description": str(event.get("description", "")),
        "location": str(event.get("location", "")),
        "start": start,
        "end": _or_none(lambda: event.end.isoformat()) or start,
        "status": str(event.get("status", "")).upper(),
        "organizer": _mail_address(event.get("organizer", "")),
        "attendees": sorted(_mail_address(attendee) for attendee in _values_of(event, "attendee")),
        "repeats": _or_none(lambda: _repeat_rules(event)),
        "except": _or_none(lambda: _excluded_dates(event)) or [],
        "recurrence_id": _or_none(lambda: event.decoded("recurrence-id").isoformat()),
    }


def _values_of(event: icalendar.Event, name: str) -> list[Any]:
    """The library returns a list only for a property that occurs more than once."""
    value = event.get(name, [])
    return value if isinstance(value, list) else [value]


def _mail_address(value: object) -> str:
    return re.sub("^mailto:", "", str(value), flags=re.IGNORECASE)


def _repeat_rules(event: icalendar.Event) -> str:
    return " ".join(rule.to_ical().decode() for rule in _values_of(event, "rrule"))


def _excluded_dates(event: icalendar.Event) -> list[str]:
    dates = []
    for line in _values_of(event, "exdate"):
        dates += [value.dt.isoformat() for value in line.dts]
    return sorted(dates)


def has_times(event: icalendar.Event) -> bool:
    try:
        return bool(event.start and event.end)
    except PARSE_ERRORS:
        return False


def _or_none(read_property: Callable[[], T]) -> T | None:
    """Returns None for a property that is missing or malformed, so that one bad event does not stop the feed."""
    try:
        return read_property()
    except PARSE_ERRORS:
        return None
