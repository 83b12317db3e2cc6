"""Helpers for the tests of file triggers."""

import os

from django.utils import timezone

from orchestrator.incidents.models import Incident
from tests.support.world import events


def write(path, content="x", modified=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)
    if modified:
        os.utime(path, (modified, modified))


def arrive(path, content="x"):
    """Writes a file that has the test's present time."""
    write(path, content, modified=timezone.now().timestamp())


def append(path, content):
    with path.open("a") as file:
        file.write(content)


def results(name="t"):
    """The file name and the outcome of each event, sorted by name."""
    return sorted((event.title, event.outcome) for event in events(name))


def content_of(event):
    return b"".join(event.files.get().blob.chunks()).decode()


def open_incidents(kind):
    return list(Incident.objects.filter(kind=kind, status="open"))


def write_oldest_first(directory, names):
    """Gives each file a later modification time than the one before, which fixes the order of their events."""
    for index, name in enumerate(names):
        write(directory / name, modified=1000 + index)
