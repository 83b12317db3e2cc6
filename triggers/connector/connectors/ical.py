from collections.abc import Callable, Iterator
from datetime import date, datetime, time
from itertools import islice
from typing import Any

from django.utils import timezone

from orchestrator.times.notation import in_zone
from triggers.connector.contract import Change, Connector, Happening, PollError, Record, require_web_address

MAX_STARTS = 10_000


class Ical(Connector):
    label = "A calendar feed (iCalendar)"
    uses = ("url", "auth", "login", "password", "header", "oauth")
    url_is_secret = True  # Knowing it is all that most feeds ask.
    fixed_objects = ("event",)
    events = ("event created", "event changed", "event cancelled", "event starts")

    @property
    def url(self) -> str:
        return self.connection.url.replace("webcal://", "https://", 1)

    def check(self) -> None:
        if self.url:
            require_web_address(self.url)

    def read(self, name: str, since: datetime | None) -> Iterator[tuple[Any, Record]]:
        import httpx  # Slow to import, and most processes never need them.
        import icalendar

        from triggers.connector.connectors.web import web

        if not self.url:
            raise PollError("The connection has no URL.")
        with web(self.connection, self.url) as client:
            content = client.get(httpx.URL(self.url)).content
        try:
            if not content.rstrip().upper().endswith(b"END:VCALENDAR"):
                raise ValueError
            self._feed = icalendar.Calendar.from_ical(content)
            records = [_record(event) for event in self._feed.walk("VEVENT")]
        except (ValueError, KeyError, TypeError, AttributeError):
            raise PollError("The answer is not a whole calendar.") from None
        return ((f"{record['uid']} {record['recurrence_id'] or ''}".strip(), record) for record in records)

    def events_of(self, name: str, change: Change) -> Iterator[str]:
        is_cancelled = change.record["status"] == "CANCELLED"
        if change.event == "deleted":
            # Feeds drop what is past, which cancels nothing.
            end = None if change.record["repeats"] else change.record["end"]
            is_past = end and _instant(datetime.fromisoformat(end)) < timezone.now()
            yield from () if is_cancelled or is_past else ["event cancelled"]
        elif change.previous is None:
            is_exception = bool(change.record["recurrence_id"])  # to an event that repeats
            if is_exception or not is_cancelled:
                yield "event cancelled" if is_cancelled else "event changed" if is_exception else "event created"
        elif is_cancelled:
            yield from () if change.previous["status"] == "CANCELLED" else ["event cancelled"]
        else:
            has_dropped_a_date = set(change.record["except"]) - set(change.previous["except"])
            yield "event cancelled" if has_dropped_a_date else "event changed"

    def happenings(self, name: str, start: datetime, end: datetime) -> Iterator[Happening]:
        import recurring_ical_events

        zone = timezone.get_default_timezone()
        occurrences = recurring_ical_events.of(self._timed_events(), skip_bad_series=True).after(start.astimezone(zone))
        for event in islice(occurrences, MAX_STARTS):
            if (at := _instant(event.decoded("DTSTART"))) > end:
                return
            if (record := _record(event))["status"] != "CANCELLED":
                yield Happening("event starts", record["uid"], record, at)

    def _timed_events(self) -> Any:
        def is_sound(event: Any) -> bool:
            return bool(_leniently(lambda: event.start and event.end))

        self._feed.subcomponents = [
            part for part in self._feed.subcomponents if part.name != "VEVENT" or is_sound(part)
        ]
        return self._feed


def _record(event: Any) -> Record:
    """Without DTSTAMP and its like, which change at every download."""
    texts = {name: str(event.get(name, "")) for name in ("uid", "summary", "description", "location")}
    lists = {
        name: value if isinstance(value := event.get(name, []), list) else [value]
        for name in ("attendee", "exdate", "rrule")
    }
    start = _leniently(lambda: event.decoded("dtstart").isoformat())
    return texts | {
        "uid": texts["uid"] or f"{texts['summary']} at {start}",
        "start": start,
        "end": _leniently(lambda: event.end.isoformat()) or start,
        "status": str(event.get("status", "")).upper(),
        "organizer": str(event.get("organizer", "")).removeprefix("mailto:"),
        "attendees": sorted(str(each).removeprefix("mailto:") for each in lists["attendee"]),
        "repeats": _leniently(lambda: " ".join(rule.to_ical().decode() for rule in lists["rrule"])),
        "except": _leniently(lambda: sorted(each.dt.isoformat() for dates in lists["exdate"] for each in dates.dts))
        or [],
        "recurrence_id": _leniently(lambda: event.decoded("recurrence-id").isoformat()),
    }


def _leniently(read: Callable[[], Any]) -> Any:
    """One odd event must not stop the whole calendar."""
    try:
        return read()
    except (ValueError, KeyError, TypeError, AttributeError):
        return None


def _instant(moment: date) -> datetime:
    """A whole day, and a time with no zone, are read in the server's."""
    wall = moment if isinstance(moment, datetime) else datetime.combine(moment, time.min)
    return in_zone(wall, timezone.get_default_timezone())
