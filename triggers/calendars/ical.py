"""Parses iCalendar files and feeds, for `import-days` and for the `ical` connector.

The icalendar library is slow to import, so import this module inside the function that needs it.
"""

import re
import zoneinfo
from collections import Counter, defaultdict
from functools import cache

import icalendar

from orchestrator.vault.hashing import digest

# The icalendar library raises these for a property that is missing or malformed.
PARSE_ERRORS = (ValueError, KeyError, TypeError, AttributeError)
# An event that `parse` has given a UID of its own keeps the original in this property.
ORIGINAL_UID = "X-ORCHESTRATOR-ORIGINAL-UID"
# Two events are equal if these properties are. Others, such as DTSTAMP, differ between copies of one event.
CONTENT_PROPERTIES = (
    *("SUMMARY", "DESCRIPTION", "LOCATION", "STATUS", "ORGANIZER", "ATTENDEE"),
    *("DTSTART", "DTEND", "DURATION", "RRULE", "RDATE", "EXDATE"),
)

_LINE_FLAGS = re.IGNORECASE | re.MULTILINE
_FOLD_INSIDE_CHARACTER = re.compile(rb"\r?\n[ \t](?=[\x80-\xbf])")
_FOLD = re.compile(r"\n[ \t]")
# Files that are joined may have no line break between them, and each may have a byte order mark.
_CALENDAR_START = re.compile(r"^(END:VCALENDAR)?\ufeff?(?=BEGIN:VCALENDAR)", _LINE_FLAGS)
# Spaces at the end of these lines mean nothing. In other lines they are part of a text.
_LINE_WITHOUT_TEXT = re.compile(
    r"^(?:BEGIN|END|DT|DURATION|RRULE|RDATE|EXDATE|RECURRENCE-ID|SEQUENCE|STATUS|TZ|X-WR-TIMEZONE).*", _LINE_FLAGS
)
_ZONE_NAME = re.compile(r"^TZID(?:;[^:\n]*)?:(.*)$", _LINE_FLAGS)
_ZONE_RULE = re.compile(r"^(?:BEGIN|DTSTART|RRULE|RDATE|EXDATE|TZOFFSET).*$", _LINE_FLAGS)
_ZONE_REFERENCE = re.compile(
    r'^((?:DTSTART|DTEND|DUE|RDATE|EXDATE|RECURRENCE-ID)(?:;[^;:\n]*)*?;TZID=)("[^"\n]*"|[^;:\n]*)', _LINE_FLAGS
)


def join_split_characters(content: bytes) -> bytes:
    """Removes each line fold that lies between the bytes of one UTF-8 character. Call it before decoding."""
    return _FOLD_INSIDE_CHARACTER.sub(b"", content)


def parse(text: str) -> icalendar.Calendar:
    """Returns a calendar in which no two events or series share a UID. Raises one of PARSE_ERRORS."""
    text = text.replace("\r\n", "\n") if "\n" in text else text.replace("\r", "\n")
    text = _LINE_WITHOUT_TEXT.sub(lambda line: line[0].rstrip(), _FOLD.sub("", text))
    # A file may have several calendars, one after the other.
    _, *parts = _split_before("BEGIN:VCALENDAR", _CALENDAR_START.sub(r"\1\n", text))
    if not parts:
        raise ValueError("It has no line BEGIN:VCALENDAR.")
    calendars = []
    for part in parts:
        complete_part, *rest = re.split(r"(?<=^END:VCALENDAR)", part, maxsplit=1, flags=_LINE_FLAGS)
        if not rest:
            raise ValueError("It is incomplete, because it has no line END:VCALENDAR.")
        if "BEGIN:VEVENT" in rest[0].upper():
            raise ValueError("It has an event after END:VCALENDAR.")
        calendars.append(icalendar.Calendar.from_ical(_rename_custom_zones(complete_part)))
    events = [event for calendar in calendars for event in calendar.events]
    first = calendars[0]
    first.subcomponents = [*first.timezones, *_separate(events)]
    return first


def _split_before(line: str, text: str) -> list[str]:
    return re.split(f"^(?={line})", text, flags=_LINE_FLAGS)


def _rename_custom_zones(text: str) -> str:
    """Names each time zone that the calendar defines after its rules.

    The library keeps the first definition of a name until the process ends, and Outlook gives
    the name "Customized Time Zone" to many different zones.
    """
    parts = _split_before("(?:BEGIN|END):VTIMEZONE", text)
    new_names = {}
    for position, part in enumerate(parts):
        name_line = _ZONE_NAME.search(part)
        if not part.upper().startswith("BEGIN:VTIMEZONE") or not name_line:
            continue
        name = _plain_zone_name(name_line[1])
        if name not in _standard_zones():
            new_names[name] = f"Custom-{digest(repr(_ZONE_RULE.findall(part)))}"
            parts[position] = _ZONE_NAME.sub(f"TZID:{new_names[name]}", part)

    def rename(reference: re.Match[str]) -> str:
        return reference[1] + new_names.get(_plain_zone_name(reference[2]), reference[2])

    return _ZONE_REFERENCE.sub(rename, "".join(parts))


def _plain_zone_name(name: str) -> str:
    """A name has backslashes where it is defined, and quotes where it is used."""
    return name.replace("\\", "").strip('"/ ')


@cache
def _standard_zones() -> set[str]:
    return zoneinfo.available_timezones()


def _separate(events: list[icalendar.Event]) -> list[icalendar.Event]:
    """Drops copies and outdated revisions, and gives different events that share a UID one each."""
    by_uid = defaultdict(list)
    for event in events:
        if not event.get("UID"):
            event.pop("UID", None)
        # An event without a UID belongs to no other, unless they have the same summary and start.
        by_uid[str(event.get("UID", "")) or _text(event, "SUMMARY", "DTSTART")].append(event)
    separated = []
    for group in by_uid.values():
        separated += _separate_group(group) if len(group) > 1 else group
    return separated


def _separate_group(group: list[icalendar.Event]) -> list[icalendar.Event]:
    # An event with a RECURRENCE-ID is an override. It replaces one date of the series with the same UID.
    by_recurrence_id = defaultdict(list)
    for event in group:
        by_recurrence_id[_text(event, "RECURRENCE-ID")].append(event)
    series = _latest_revisions(by_recurrence_id.pop("", []))
    if len(series) > 1:
        _give_own_uids(series)
    series_by_summary = {_text(event, "SUMMARY"): event for event in series if "RRULE" in event}

    overrides = []
    competing_overrides = []
    for revisions in by_recurrence_id.values():
        latest_sequence = max(_sequence(event) for event in revisions)
        override, *others = _latest_revisions([event for event in revisions if _sequence(event) == latest_sequence])
        if len(series) > 1 and series_by_summary:
            first_series = next(iter(series_by_summary.values()))
            _set_uid(override, str(series_by_summary.get(_text(override, "SUMMARY"), first_series)["UID"]))
        overrides.append(override)
        competing_overrides += others
    for event in competing_overrides:
        _set_uid(event, f"{event.get('UID', '')} {_short_digest(event)}")
    return [*series, *overrides, *competing_overrides]


def _latest_revisions(events: list[icalendar.Event]) -> list[icalendar.Event]:
    """A higher SEQUENCE replaces an event only if it has the same summary or start.

    Some programs give all their events one UID, and count SEQUENCE up.
    """
    latest: dict[str, int] = {}
    for event in events:
        for name in ("SUMMARY", "DTSTART"):
            line = _text(event, name)
            latest[line] = max(latest.get(line, 0), _sequence(event))
    by_content: dict[str, icalendar.Event] = {}
    for event in events:
        if all(latest[_text(event, name)] <= _sequence(event) for name in ("SUMMARY", "DTSTART") if name in event):
            by_content.setdefault(_text(event, *CONTENT_PROPERTIES), event)
    return list(by_content.values())


def _give_own_uids(events: list[icalendar.Event]) -> None:
    """The new UID has the event's start, so that it stays the same when other events come and go."""
    starts = [_text(event, "DTSTART").rpartition(":")[2] for event in events]
    start_counts = Counter(starts)
    for event, start in zip(events, starts, strict=True):
        uid = f"{event.get('UID', '')} at {start}"
        if start_counts[start] > 1 or not event.get("UID"):
            uid += f" {_short_digest(event)}"
        _set_uid(event, uid.strip())


def _set_uid(event: icalendar.Event, uid: str) -> None:
    event[ORIGINAL_UID] = event.get("UID", "")
    event["UID"] = uid


def _sequence(event: icalendar.Event) -> int:
    sequence = event.get("SEQUENCE")
    return int(sequence) if isinstance(sequence, int) else 0


def _short_digest(event: icalendar.Event) -> str:
    return digest(_text(event, *CONTENT_PROPERTIES))[:12]


def _text(event: icalendar.Event, *names: str) -> str:
    """Returns these properties as the lines of a file."""
    lines = []
    for name in names:
        value = event.get(name, [])
        # The library returns a list only for a property that occurs more than once.
        values = value if isinstance(value, list) else [value]
        lines += [event.content_line(name, each) for each in values]
    return "\n".join(lines)
