"""A replay of an event that has no copy of its file reads the file again."""

import pytest

from tests.support.world import events, outcomes
from tests.triggers.file.helpers import content_of, open_incidents, write, write_oldest_first
from triggers.engine.events import Event


@pytest.mark.parametrize("name", ["a:1.pdf", f"{'d' * 200}/{'n' * 200}.pdf"], ids=["short", "long"])
def test_retry_runs_a_file_that_was_too_large_once_copy_is_off(watch, scan, inbox, api, settings, name):
    settings.MAX_FILE_SIZE = 3
    robot = watch("recursive: true, after: delete")
    write(inbox / name, "four")
    scan()
    [incident] = open_incidents("event_failed")
    assert "Turn off the trigger's copy setting" in api.refusal("POST", f"/incidents/{incident.pk}/retry", {})[1]

    watch("copy: false")
    api.post(f"/incidents/{incident.pk}/retry", {})
    assert events()[-1].data.items() >= {("path", str(inbox / name)), ("size", 4), ("event", "created")}
    robot.work()
    scan()
    assert outcomes() == ["failed", "started"]
    assert not (inbox / name).exists()
    assert not open_incidents("event_failed")


def test_a_failed_event_without_data_is_replayed_with_the_file_as_it_is_now(watch, scan, inbox, api, settings):
    settings.MAX_FILE_SIZE = 3
    watch()
    write(inbox / "a", "four")
    scan()
    Event.objects.update(data={})
    write(inbox / "a", "ok")
    scan()
    api.post(f"/events/{events()[0].pk}/replay")
    assert content_of(events()[-1]) == "ok"


@pytest.mark.parametrize(("change", "message"), [("removed", "no longer there"), ("replaced", "would run it twice")])
def test_a_replay_is_refused_if_the_file_is_gone_or_will_run_anyway(watch, scan, inbox, api, settings, change, message):
    settings.MAX_FILE_SIZE = 3
    watch("after: delete")
    write(inbox / "a", "four")
    scan()
    (inbox / "a").unlink()
    if change == "replaced":
        write(inbox / "a", "ok")
    status, detail = api.refusal("POST", f"/events/{events()[0].pk}/replay")
    assert status == 409
    assert message in detail


def test_the_replay_of_a_skipped_duplicate_has_its_file(watch, scan, inbox, api):
    watch("duplicates: skip")
    write_oldest_first(inbox, ["a", "b"])
    scan()
    api.post(f"/events/{events()[1].pk}/replay")
    assert content_of(events()[-1]) == "x"
