"""A directory that is unreachable for a while, as a network share can be, fires no file twice."""

import errno
import os

import pytest

from orchestrator.incidents import alerts
from orchestrator.models import Alert, Incident
from tests.support.web import web_server
from tests.support.world import apply
from tests.triggers.file.helpers import write


@pytest.fixture
def mount_points(monkeypatch):
    """A set of paths that count as mount points."""
    paths = set()
    real_ismount = os.path.ismount
    monkeypatch.setattr(os.path, "ismount", lambda path: str(path) in paths or real_ismount(path))
    return paths


@pytest.mark.parametrize("meanwhile", ["missing", "empty", "another mount"])
def test_a_share_that_goes_away_and_comes_back_fires_nothing_again(watch, scan, inbox, api, mount_points, meanwhile):
    watch()
    write(inbox / "a")
    scan()

    unmounted = inbox.rename(inbox.with_name("unmounted"))
    if meanwhile != "missing":
        inbox.mkdir()
    if meanwhile == "another mount":
        mount_points.add(str(inbox))
    scan()
    assert bool(api.get("/triggers/t")["last_error"]) == (meanwhile != "empty")

    mount_points.clear()
    if meanwhile != "missing":
        inbox.rmdir()
    unmounted.rename(inbox)
    write(inbox / "b")
    assert scan() == ["a", "b"]
    assert not Incident.objects.filter(closed_at=None)


def test_a_share_below_the_root_that_goes_away_fires_nothing_again(watch, scan, inbox, mount_points):
    share = inbox / "share"
    mount_points.add(str(share))
    write(share / "old")
    watch("recursive: true")
    scan()

    mount_points.clear()
    unmounted_file = (share / "old").rename(inbox.with_name("old"))
    scan()

    mount_points.add(str(share))
    unmounted_file.rename(share / "old")
    assert scan() == []
    write(share / "new")
    assert scan() == ["new"]


def test_a_subdirectory_that_cannot_be_listed_at_first_gets_its_baseline_later(
    world, watch, scan, inbox, api, monkeypatch
):
    real_scandir = os.scandir

    def scandir(path):
        if path == str(inbox / "sub"):
            raise OSError(errno.EACCES, "Permission denied")
        return real_scandir(path)

    # Files get their timestamps from the real clock. The jump makes this file older than the baseline.
    world.jump("2100-01-01 08:00")
    write(inbox / "sub" / "old")
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", scandir)
        watch("recursive: true")
        scan()
    assert "sub cannot be listed" in api.get("/triggers/t")["last_error"]
    assert scan() == []
    write(inbox / "sub" / "new")
    assert scan() == ["new"]


def test_a_failed_poll_alerts_the_channels_of_the_trigger(watch, scan, inbox):
    with web_server(lambda _: {}) as receiver:
        apply(f"channels: [{{name: own, url: 'json://127.0.0.1:{receiver.server_port}', by_default: false}}]")
        watch(trigger_fields="notify: [own]")
        inbox.rmdir()
        scan(1)
    alerts.announce()
    assert [delivery.channel.name for delivery in Alert.objects.get().deliveries.all()] == ["own"]
