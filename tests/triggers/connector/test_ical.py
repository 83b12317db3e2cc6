"""The connector for calendar feeds."""

import subprocess
import sys

import httpx
import pytest

from tests.support.waiting import free_port, is_listening, wait_for
from tests.support.web import web_server
from triggers.connector import contract

MINUTES_IN_A_DAY = 24 * 60


@pytest.fixture
def calendar(tmp_path):
    """A client for an empty calendar on a real CalDAV server."""
    port = free_port()
    options = ["--server-hosts", f"127.0.0.1:{port}", "--storage-filesystem-folder", tmp_path, "--auth-type", "none"]
    command = [sys.executable, "-m", "radicale", "--config", "", *options]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as radicale:
        try:
            wait_for(lambda: is_listening(port))
            with httpx.Client(base_url=f"http://127.0.0.1:{port}/me/work/", auth=("me", "pw")) as client:
                client.request("MKCALENDAR", "").raise_for_status()
                yield client
        finally:
            radicale.terminate()


def put_event(calendar, uid, start, *more_lines):
    lines = [
        "BEGIN:VCALENDAR",
        "VERSION:2.0",
        "PRODID:test",
        "BEGIN:VEVENT",
        f"UID:{uid}",
        "DTSTAMP:20270101T000000Z",
        f"DTSTART:{start}",
        "DURATION:PT1H",
        *more_lines,
        "END:VEVENT",
        "END:VCALENDAR",
    ]
    calendar.put(f"{uid}.ics", content="\r\n".join(lines)).raise_for_status()


def test_it_fires_when_an_event_is_created_changed_or_cancelled_or_starts(connect, poll, calendar):
    put_event(calendar, "daily", "20270101T090000Z", "RRULE:FREQ=DAILY")
    connect(
        contract.installed()["ical"].events,
        connector="ical",
        url=str(calendar.base_url),
        auth="basic",
        login="me",
        password="pw",
        poll_every="1d",
    )
    assert poll() == []
    assert poll(minutes=58) + poll() == ["event starts daily"]

    put_event(calendar, "a", "20270301T100000Z")
    put_event(calendar, "b", "20270301T100000Z")
    assert sorted(poll(MINUTES_IN_A_DAY)) == ["event created a", "event created b", "event starts daily"]

    put_event(calendar, "a", "20270301T110000Z")
    calendar.delete("b.ics")
    put_event(calendar, "daily", "20270101T090000Z", "RRULE:FREQ=DAILY", "STATUS:CANCELLED")
    assert sorted(poll(MINUTES_IN_A_DAY)) == ["event cancelled b", "event cancelled daily", "event changed a"]


def test_a_malformed_event_does_not_stop_the_feed(connect, poll):
    feed_events = [
        "UID:stub\nSTATUS:CANCELLED",
        "DTSTART:20270301T100000Z",
        "UID:both\nDTSTART:20270301T100000Z\nDTEND;VALUE=DATE:20270302\nDURATION:PT1H",
    ]

    def answer(request):
        components = [f"BEGIN:VEVENT\n{event}\nEND:VEVENT" for event in feed_events]
        return "\n".join(["BEGIN:VCALENDAR", *components, "END:VCALENDAR"]).encode()

    with web_server(answer) as feed:
        connect(["event created"], connector="ical", url=feed.url)
        poll()
        feed_events.append("UID:good\nDTSTART:20270301T100000Z")
        assert poll() == ["event created good"]
