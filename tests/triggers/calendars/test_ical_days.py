"""Reading the days of an iCalendar file."""

import pytest
from django.core.exceptions import ValidationError

from triggers.calendars.ical_days import read_ical_days


def calendar(*events):
    lines = ["BEGIN:VCALENDAR", *(f"BEGIN:VEVENT\n{event}\nEND:VEVENT" for event in events), "END:VCALENDAR\n"]
    return "\n".join(lines).replace("\n", "\r\n")


def holiday(day, *lines):
    return "\n".join(["UID:x", f"DTSTART;VALUE=DATE:202712{day}", *lines])


def days(content):
    content = content if isinstance(content, bytes) else content.encode()
    return sorted({day.day for day in read_ical_days(content, "")})


@pytest.mark.parametrize(
    "content",
    [
        calendar(holiday(24), holiday(25), holiday(26)),
        calendar(*(holiday(day, f"SUMMARY:Day {day}", f"SEQUENCE:{day}") for day in (24, 25, 26))),
        calendar(holiday(24), holiday(25), holiday(26)).replace("UID:x", "UID:"),
        calendar(holiday(24), holiday(25), holiday(26)).replace("\r\n", "\r"),
        calendar(holiday(24), holiday(25), holiday(26)).encode("utf-16"),
        calendar(holiday(24)) + calendar(holiday(25), holiday(26), holiday(27, "STATUS:Cancelled")),
        calendar(holiday(24), holiday(25), holiday(20, "SUMMARY:Moved"), holiday(26, "SUMMARY:Moved", "SEQUENCE:1")),
        calendar(
            holiday(24),
            holiday(25, "RRULE:FREQ=DAILY;INTERVAL=3;COUNT=2"),
            holiday(26, "RECURRENCE-ID;VALUE=DATE:20271228"),
        ),
    ],
    ids=range(8),
)
def test_events_that_share_a_uid_all_count(content):
    assert days(content) == [24, 25, 26]


def test_a_line_may_end_with_spaces():
    assert days(calendar(holiday(24), holiday(25, "STATUS:CANCELLED")).replace("\r", " \r")) == [24]


def test_a_line_may_be_folded_inside_a_character():
    # The second byte of "Ł" is no character in Windows-1252.
    content = calendar(holiday(24, "SUMMARY:Łódź")).encode().replace(b"\xc5\x81", b"\xc5\r\n \x81")
    assert days(content) == [24]


def test_a_local_day_that_is_written_in_utc_is_one_day(settings):
    settings.TIME_ZONE = "Europe/Copenhagen"
    assert days(calendar("UID:x\nDTSTART:20271223T230000Z\nDTEND:20271224T230000Z")) == [24]


def test_a_file_that_is_cut_off_is_refused():
    with pytest.raises(ValidationError, match="no line END:VCALENDAR"):
        days(calendar(holiday(24)) + calendar(holiday(25))[:-20])
