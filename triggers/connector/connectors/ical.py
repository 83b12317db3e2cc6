"""The connector for an iCalendar feed."""

from collections.abc import Iterator
from datetime import date, datetime, time
from itertools import islice

from django.utils import timezone

from orchestrator.times.notation import in_zone
from triggers.connector.contract import Change, Connector, Happening, PollError, Record, require_web_address

CREATED = "event created"
CHANGED = "event changed"
CANCELLED = "event cancelled"
STARTS = "event starts"

MAX_OCCURRENCES = 10_000


class Ical(Connector):
    label = "A calendar feed (iCalendar)"
    uses = ("url", "auth", "login", "password", "header", "oauth")
    url_is_secret = True  # Most feeds can be read by anyone who knows the URL.
    fixed_objects = ("event",)
    events = (CREATED, CHANGED, CANCELLED, STARTS)
    ids_may_change = True  # An event's id gets longer when another event with the same UID appears.

    @property
    def url(self) -> str:
        return self.connection.url.replace("webcal://", "https://", 1)

    def check(self) -> None:
        # An export has no secrets. An empty URL is accepted, so that an export can be applied on another server.
        if self.url:
            require_web_address(self.url)

    def read(self, name: str, since: datetime | None) -> Iterator[tuple[object, Record]]:
        # Every process loads the connectors, but few read from them. These are slow to import.
        import httpx

        from triggers.calendars import ical
        from triggers.connector.connectors.ical_records import id_of, to_record
        from triggers.connector.connectors.web import web_client

        if not self.url:
            raise PollError("The connection has no URL.")
        with web_client(self.connection, self.url) as client:
            page = client.get(httpx.URL(self.url))
        try:
            # A feed that was cut off is refused, because its missing events would count as cancelled.
            self._feed = ical.parse(_decode(ical.join_split_characters(page.content), page.encoding))
            records = [(event, to_record(event)) for event in self._feed.events]
        except ical.PARSE_ERRORS:
            raise PollError("The response is not a calendar, or is incomplete.") from None
        return ((id_of(event, record), record) for event, record in records)

    def events_of(self, name: str, change: Change) -> list[str]:
        if change.event == "deleted":
            return _events_of_removed(change.record)
        if change.previous is None:
            return _events_of_added(change.record)
        return _events_of_updated(change.record, change.previous)

    def happenings(self, name: str, start: datetime, end: datetime) -> Iterator[Happening]:
        import icalendar
        import recurring_ical_events

        from triggers.connector.connectors.ical_records import has_times, series_id, to_record

        # One event without a usable start and end would make the library fail on the whole feed.
        self._feed.subcomponents = [
            component
            for component in self._feed.subcomponents
            if not isinstance(component, icalendar.Event) or has_times(component)
        ]
        calendar = recurring_ical_events.of(self._feed, skip_bad_series=True)
        occurrences = calendar.after(start.astimezone(timezone.get_default_timezone()))
        for occurrence in islice(occurrences, MAX_OCCURRENCES):
            assert isinstance(occurrence, icalendar.Event)
            starts_at = _to_aware(occurrence.decoded("DTSTART"))
            if starts_at > end:
                return
            record = to_record(occurrence)
            if not _is_cancelled(record):
                yield Happening(STARTS, series_id(occurrence, record), record, starts_at)


def _decode(content: bytes, declared_encoding: str) -> str:
    """UTF-8 comes first, because it is the standard's encoding and many web servers declare another by default."""
    try:
        text = content.decode()
    except UnicodeDecodeError:
        text = content.decode(declared_encoding, "replace")
    return text.removeprefix("\ufeff")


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


def _to_aware(value: date) -> datetime:
    """A date, or a time without a zone, is read in the server's time zone."""
    moment = value if isinstance(value, datetime) else datetime.combine(value, time.min)
    return in_zone(moment, timezone.get_default_timezone())
