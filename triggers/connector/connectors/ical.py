"""The connector for an iCalendar feed."""

from collections.abc import Callable, Iterator
from datetime import date, datetime, time
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

from django.utils import timezone

from orchestrator.times.notation import in_zone
from triggers.connector.contract import Change, Connector, Happening, PollError, Record, require_web_address

# Every process loads the connectors, but few read from them.
# The libraries are slow to import, so the methods that need them import them.
if TYPE_CHECKING:
    import icalendar

T = TypeVar("T")

CREATED = "event created"
CHANGED = "event changed"
CANCELLED = "event cancelled"
STARTS = "event starts"

MAX_OCCURRENCES = 10_000
# The icalendar library raises these for a property that is missing or malformed.
PARSE_ERRORS = (ValueError, KeyError, TypeError, AttributeError)


class Ical(Connector):
    label = "A calendar feed (iCalendar)"
    uses = ("url", "auth", "login", "password", "header", "oauth")
    url_is_secret = True  # Most feeds can be read by anyone who knows the URL.
    fixed_objects = ("event",)
    events = (CREATED, CHANGED, CANCELLED, STARTS)

    @property
    def url(self) -> str:
        return self.connection.url.replace("webcal://", "https://", 1)

    def check(self) -> None:
        # An export has no secrets. An empty URL is accepted, so that an export can be applied on another server.
        if self.url:
            require_web_address(self.url)

    def read(self, name: str, since: datetime | None) -> Iterator[tuple[object, Record]]:
        import httpx
        import icalendar

        from triggers.connector.connectors.web import web_client

        if not self.url:
            raise PollError("The connection has no URL.")
        with web_client(self.connection, self.url) as client:
            content = client.get(httpx.URL(self.url)).content
        not_a_calendar = "The response is not a calendar, or is incomplete."
        # In a feed that was cut off, the missing events would count as cancelled.
        if not content.rstrip().upper().endswith(b"END:VCALENDAR"):
            raise PollError(not_a_calendar)
        try:
            self._feed = icalendar.Calendar.from_ical(content)
            records = [_to_record(event) for event in self._feed.walk() if isinstance(event, icalendar.Event)]
        except PARSE_ERRORS:
            raise PollError(not_a_calendar) from None
        return ((_record_id(record), record) for record in records)

    def events_of(self, name: str, change: Change) -> list[str]:
        if change.event == "deleted":
            return _events_of_removed(change.record)
        if change.previous is None:
            return _events_of_added(change.record)
        return _events_of_updated(change.record, change.previous)

    def happenings(self, name: str, start: datetime, end: datetime) -> Iterator[Happening]:
        import icalendar
        import recurring_ical_events

        # One event without a usable start and end would make the library fail on the whole feed.
        self._feed.subcomponents = [
            component
            for component in self._feed.subcomponents
            if not isinstance(component, icalendar.Event) or _has_times(component)
        ]
        calendar = recurring_ical_events.of(self._feed, skip_bad_series=True)
        occurrences = calendar.after(start.astimezone(timezone.get_default_timezone()))
        for occurrence in islice(occurrences, MAX_OCCURRENCES):
            assert isinstance(occurrence, icalendar.Event)
            starts_at = _to_aware(occurrence.decoded("DTSTART"))
            if starts_at > end:
                return
            record = _to_record(occurrence)
            if not _is_cancelled(record):
                yield Happening(STARTS, record["uid"], record, starts_at)


def _events_of_added(record: Record) -> list[str]:
    # A record with a recurrence id is not a new event. It replaces one date of a series.
    if record["recurrence_id"]:
        return [CANCELLED] if _is_cancelled(record) else [CHANGED]
    return [] if _is_cancelled(record) else [CREATED]


def _events_of_updated(record: Record, previous: Record) -> list[str]:
    if _is_cancelled(record):
        return [] if _is_cancelled(previous) else [CANCELLED]
    dropped_dates = set(record["except"]) - set(previous["except"])
    return [CANCELLED] if dropped_dates else [CHANGED]


def _events_of_removed(record: Record) -> list[str]:
    # Many feeds drop an event when it is over. That is not a cancellation.
    return [] if _is_over(record) or _is_cancelled(record) else [CANCELLED]


def _is_cancelled(record: Record) -> bool:
    return bool(record["status"] == "CANCELLED")


def _is_over(record: Record) -> bool:
    if record["repeats"] or not record["end"]:
        return False
    return _to_aware(datetime.fromisoformat(record["end"])) < timezone.now()


def _record_id(record: Record) -> str:
    return f"{record['uid']} {record['recurrence_id'] or ''}".strip()


def _to_record(event: "icalendar.Event") -> Record:
    """The record leaves out DTSTAMP and similar properties, because they change with every download."""
    summary = str(event.get("summary", ""))
    start = _or_none(lambda: event.decoded("dtstart").isoformat())
    return {
        "uid": str(event.get("uid", "")) or f"{summary} at {start}",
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


def _values_of(event: "icalendar.Event", name: str) -> list[Any]:
    """The library returns a list only for a property that occurs more than once."""
    value = event.get(name, [])
    return value if isinstance(value, list) else [value]


def _mail_address(value: object) -> str:
    return str(value).removeprefix("mailto:")


def _repeat_rules(event: "icalendar.Event") -> str:
    return " ".join(rule.to_ical().decode() for rule in _values_of(event, "rrule"))


def _excluded_dates(event: "icalendar.Event") -> list[str]:
    dates = []
    for line in _values_of(event, "exdate"):
        dates += [value.dt.isoformat() for value in line.dts]
    return sorted(dates)


def _has_times(event: "icalendar.Event") -> bool:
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


def _to_aware(value: date) -> datetime:
    """A date, or a time without a zone, is read in the server's time zone."""
    moment = value if isinstance(value, datetime) else datetime.combine(value, time.min)
    return in_zone(moment, timezone.get_default_timezone())
