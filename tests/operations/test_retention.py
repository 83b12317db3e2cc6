import json
from datetime import timedelta

import pytest
from django.core.exceptions import ValidationError
from django.utils import timezone

from operations import retention
from orchestrator.models import Blob
from queues.models import Item
from robots.models import Job
from robots.models.jobs import LogChunk
from tests.support import everything
from tests.support.mail import Account, mail_server
from tests.support.world import apply, events, jobs, trigger
from triggers.engine import intake
from triggers.engine.events import Event
from triggers.schedule.actions import backfill

SETUP = """
robots: [{name: r, slots: 9}]
processes: [{name: p, command: [x]}]
queues: [{name: plain}, {name: unique, unique_references: true}]
triggers: [{name: t, process: p, max_concurrent: 0, webhook: {secret: s}}]
"""


def prune_after(world, days):
    world.jump(timezone.now() + timedelta(days=days))
    retention.prune(timedelta(minutes=1))


def deliver(key):
    return intake.record(trigger(), key, {"body": key}, files=[intake.StoredFile("a.pdf", Blob.store(b"a"))])


def test_each_kind_goes_in_its_time_and_a_pruned_event_still_cannot_happen_twice(world, monkeypatch):
    monkeypatch.setattr(retention, "BATCH", 2)
    apply(SETUP)
    robot = world.robot()
    for key in "abc":
        deliver(key)
    world.tick()
    robot.work(output=b"paid", exit_code=0)
    for days, left in [(89, [3, 3, 3, 3]), (2, [0, 3, 3, 3]), (310, [0, 0, 0, 0])]:
        prune_after(world, days)
        assert [model.objects.count() for model in (LogChunk, Job, Event, Blob)] == left
    assert deliver("a") is None


def test_what_waits_runs_or_is_lost_stays(world):
    apply(SETUP)
    robot = world.robot()
    deliver("running"), deliver("lost")
    world.tick()
    for job in robot.take():
        robot.log(job, b"half way")
    robot.finish(job, was_lost=True)
    deliver("pending")
    world.tick()
    deliver("waiting")
    prune_after(world, 3000)
    assert [job.status for job in jobs()] == ["running", "lost", "pending"]
    assert (len(events()), Blob.objects.count(), LogChunk.objects.count()) == (4, 4, 2)


def test_settled_items_go_but_a_unique_reference_stays_taken(world, api):
    apply(SETUP)
    for queue in ("plain", "unique"):
        api.post(
            f"/queues/{queue}/items", [{"reference": name, "data": {"iban": 1}} for name in ("done", "held", "new")]
        )
        done, _ = (api.post(f"/queues/{queue}/take", {})["item"] for _ in range(2))
        api.post(f"/items/{done['id']}/settle", {"ending": "done"})
    prune_after(world, 401)
    left = [(item.reference, bool(item.data)) for item in Item.objects.order_by("pk")]
    assert left == [("held", True), ("new", True), ("done", False), ("held", True), ("new", True)]
    assert api.post("/queues/unique/items", {"reference": "done"})["count"] == 0


def test_a_file_that_anything_uses_stays(world, settings):
    settings.KEEP = dict.fromkeys(settings.KEEP)
    everything.configure("a-")
    everything.live(world, "a-")
    used = Blob.objects.count()
    Blob.store(b"an import that was never confirmed")
    prune_after(world, 3000)
    assert Blob.objects.count() == used
    assert {
        field.related_model.__name__ for field in Blob._meta.get_fields(include_hidden=True) if field.one_to_many
    } == {*("BlobPart", "Attachment", "EventFile", "ItemFile", "PackageVersion")}


def test_an_event_stays_until_its_file_has_been_moved(world, tmp_path, monkeypatch):
    monkeypatch.setattr("triggers.file.scan.SECOND_LOOK_AFTER", 0)
    (inbox := tmp_path / "in").mkdir()
    (done := tmp_path / "done").write_text("A file is in the way of the folder.")
    apply(SETUP)
    apply(f"triggers: [{{name: f, process: p, file: {{path: {inbox}, after: move, move_to: {done}}}}}]")
    robot = world.robot()
    (inbox / "a.pdf").write_text("a")
    for _ in range(4):
        world.tick(seconds=5)
        robot.work()
    prune_after(world, 3000)
    assert ([event.job.status for event in events("f")], (inbox / "a.pdf").exists()) == (["succeeded"], True)
    done.unlink()
    world.tick(seconds=5)
    assert (done / "a.pdf").exists()
    prune_after(world, 1)
    assert (events("f"), jobs()) == ([], [])


@pytest.mark.parametrize(("after", "left"), [("leave", ["invoice*"]), ("delete", [])])
def test_an_event_stays_until_its_mail_has_been_marked_or_removed(world, after, left):
    with mail_server() as server:
        account = Account(server)
        apply(SETUP)
        apply(json.dumps({"mailboxes": [account.entry()]}))
        apply(f"triggers: [{{name: m, process: p, mail: {{mailbox: box, after: {after}}}}}]")
        robot = world.robot()
        account.deliver("invoice")
        world.tick(seconds=2)
        if after == "delete":  # It is marked now, so that only the removal is left.
            world.tick(seconds=2)
        assert len(robot.work()) == 1
        prune_after(world, 3000)
        assert (len(events("m")), account.contents()) == (1, ["invoice*" if after == "delete" else "invoice"])
        world.tick(seconds=2)
        assert account.contents() == left
    prune_after(world, 1)
    assert (events("m"), jobs()) == ([], [])


def test_a_backfill_cannot_reach_where_history_is_gone(world):
    apply("{processes: [{name: p, command: [x]}], triggers: [{name: t, process: p, schedule: {cron: '0 9 * * *'}}]}")
    with pytest.raises(ValidationError, match="kept for 400 days"):
        backfill(trigger(), timezone.now() - timedelta(days=401), timezone.now())
