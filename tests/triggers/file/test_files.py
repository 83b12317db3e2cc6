import os
import shutil
import time
from pathlib import Path

import pytest
from django.core.exceptions import ValidationError
from django.db import connection
from django.test.utils import CaptureQueriesContext

from orchestrator.access.caller import Caller
from orchestrator.access.models import Role
from orchestrator.models import Alert
from queues.models import Item
from tests.support.world import apply, events, jobs, outcomes, user_with
from triggers.polling import runner
from triggers.polling.models import PollState


@pytest.fixture
def inbox(tmp_path, monkeypatch):
    monkeypatch.setattr("triggers.file.scan.SECOND_LOOK_AFTER", 0)
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


@pytest.fixture
def watch(given, inbox):
    return lambda fields="", more="max_concurrent: 0": given(f"{more}, file: {{path: {inbox}, {fields}}}")


@pytest.fixture
def scan(world):
    def scan(times=2):
        for _ in range(times):
            world.tick(seconds=5)
        return [event.title for event in events()]

    return scan


def write(path, content="x", modified=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)
    if modified:
        os.utime(path, (modified, modified))


@pytest.mark.parametrize(
    ("when", "expected"),
    [
        ("created", ["new"]),
        ("modified", ["old", "new"]),
        ("exists", ["old", "new", "old", "new"]),
        ("[created, modified]", ["new", "old", "new"]),
    ],
)
def test_when_says_which_versions_fire(watch, scan, inbox, when, expected):
    write(inbox / "old", modified=1000)
    watch(f"when: {when}")
    write(inbox / "new", modified=2000)  # An old date, as a copied file keeps.
    scan()
    write(inbox / "old", "changed", modified=3000)
    write(inbox / "new", "changed", modified=4000)
    assert scan(4) == expected


def test_a_slowly_written_file_fires_once_and_whole(watch, scan, inbox):
    robot = watch("when: [created, modified], stable_for: 8s")
    (inbox / "scan.pdf").touch()
    assert scan(4) == []
    for pages in range(1, 5):
        write(inbox / "scan.pdf", "page " * pages)
        assert scan(2 if pages < 4 else 1) == []
    assert scan(4) == ["scan.pdf"]
    [job] = robot.take()
    [event] = robot.orders[job]["events"]
    assert event["data"].items() >= {("path", str(inbox / "scan.pdf")), ("name", "scan.pdf"), ("size", 20)}
    assert robot.get(f"/jobs/{job}/files/{event['files'][0]['blob']}") == "page " * 4


def test_files_that_came_while_the_server_was_down_fire_even_with_one_time(world, watch, scan, inbox):
    watch("allow_empty: true")
    for name in "abc":
        write(inbox / name, "", modified=1000)
    world.jump("2027-01-09 08:00")
    assert scan() == ["a", "b", "c"]


def test_masks_ignore_case_and_form_and_leave_unfinished_files_out(watch, scan, inbox):
    watch("recursive: true, include: ['*.xlsx', 'relevé*', '*.part'], exclude: ['draft/*']")
    for age, name in enumerate(
        ["A.XLSX", "~$A.xlsx", "releve\u0301.txt", "b.part", "relevé.tmp", "sub/c.xlsx", "draft/d.xlsx"]
    ):
        write(inbox / name, modified=1000 + age)
    assert scan() == ["A.XLSX", "releve\u0301.txt", "b.part", "c.xlsx"]


def test_widening_what_is_watched_does_not_make_old_files_new(watch, scan, inbox):
    write(inbox / "old.txt"), write(inbox / "sub" / "old.csv")
    watch("include: ['*.csv']")
    scan()
    watch("include: [], recursive: true")
    assert scan() == []


def test_a_file_that_is_removed_and_comes_again_is_new(watch, scan, inbox):
    watch()
    for _ in range(2):
        write(inbox / "a", modified=1000)
        scan()
        (inbox / "a").unlink()
        scan(1)
    assert len({event.key for event in events()}) == 2


def test_an_excel_save_is_one_modification_even_if_a_scan_sees_it_half_done(watch, scan, inbox, monkeypatch):
    write(inbox / "book.xlsx")
    watch("when: [created, modified]")
    (inbox / "book.xlsx").rename(inbox / "1A2B.tmp")
    monkeypatch.setattr(time, "sleep", lambda _: write(inbox / "book.xlsx", "saved"))
    scan(4)
    assert [event.data["event"] for event in events()] == ["modified"]


@pytest.mark.parametrize("meanwhile", ["missing", "empty", "other device"])
def test_a_share_that_goes_away_and_comes_back_fires_nothing_again(watch, scan, inbox, api, meanwhile):
    watch()
    write(inbox / "a")
    scan()
    inbox.rename(away := inbox.with_name("away"))
    if meanwhile == "empty":
        inbox.mkdir()
    elif meanwhile == "other device":
        inbox.symlink_to("/dev/pts")
    scan()
    assert bool(api.get("/triggers/t")["last_error"]) == (meanwhile != "empty")
    if meanwhile != "missing":
        inbox.rmdir() if meanwhile == "empty" else inbox.unlink()
    away.rename(inbox)
    write(inbox / "b")
    assert scan() == ["a", "b"]
    assert not Alert.objects.filter(ended_at=None)


def test_a_busy_file_is_tried_at_the_next_scan(watch, scan, inbox, monkeypatch, api):
    watch()
    write(inbox / "a")
    with monkeypatch.context() as patch:
        patch.setattr("triggers.file.taking._read", lambda *_: os.close(10**6))
        assert scan() == []
    assert api.get("/triggers/t")["last_error"].startswith("a cannot be read")
    assert scan(1) == ["a"]


def test_links_out_of_the_folder_and_pipes_are_not_followed(watch, scan, inbox):
    watch("recursive: true")
    write(inbox.with_name("outside") / "secret")
    (inbox / "file").symlink_to("../outside/secret")
    (inbox / "folder").symlink_to("../outside")
    (inbox / "loop").symlink_to("loop")
    os.mkfifo(inbox / "pipe")
    write(Path(os.fsdecode(bytes(inbox) + b"/caf\xe9")))
    assert scan() == ["caf\\xe9"]


def test_in_sequence_it_is_one_at_a_time_and_oldest_modification_first(watch, scan, inbox):
    robot = watch("sequential: true")
    write(inbox / "first", modified=2000), write(inbox / "last", modified=3000)
    scan()
    write(inbox / "late but older", modified=2500)
    scan()
    assert len(jobs()) == 1
    robot.work()
    assert [job.events.get().title for job in jobs()] == ["first", "late but older", "last"]


@pytest.mark.parametrize(("choice", "outcome"), [("run", "started"), ("skip", "skipped")])
def test_a_duplicate_raises_one_alert_either_way(watch, scan, inbox, choice, outcome):
    watch(f"duplicates: {choice}, alert_duplicates: true, copy: false")
    for age, name in enumerate("abc"):
        write(inbox / name, modified=1000 + age)
    scan()
    assert outcomes() == ["started", outcome, outcome]
    assert "same content as a" in events()[1].explanation
    assert Alert.objects.count() == 1


def test_no_data_raises_one_alert_but_not_on_a_holiday(world, watch, scan, inbox):
    world.jump("2027-12-24 20:00")
    watch("alert_no_data_after: 6h", "calendar: Denmark")
    world.tick("2027-12-27 01:00")
    assert not Alert.objects.exists()
    world.tick("2027-12-27 02:00")
    scan()
    write(inbox / "a")
    scan()
    assert Alert.objects.get().ended_at


def test_a_file_is_moved_only_after_success_only_unchanged_and_never_over_another(watch, scan, inbox):
    done = inbox.with_name("done")
    write(done / "good.csv", "earlier")
    robot = watch(f"after: move, move_to: {done}")
    for age, name in enumerate(["bad.csv", "changed.csv", "good.csv"]):
        write(inbox / name, modified=1000 + age)
    scan()
    robot.finish(*robot.take(), exit_code=1)
    write(inbox / "changed.csv", "again")
    robot.work()
    scan()
    assert sorted(path.name for path in inbox.iterdir()) == ["bad.csv", "changed.csv"]
    assert {path.name: path.read_text() for path in done.iterdir()} == {"good.csv": "earlier", "good (1).csv": "x"}


def test_a_file_goes_into_a_queue_and_is_then_deleted(world, scan, inbox):
    apply(f"queues: [{{name: q}}]\ntriggers: [{{name: t, to_queue: q, file: {{path: {inbox}, after: delete}}}}]")
    write(inbox / "a.pdf", "content")
    scan(3)
    item = Item.objects.get()
    assert (item.reference, b"".join(item.files.get().blob.chunks()), list(inbox.iterdir())) == (
        "a.pdf",
        b"content",
        [],
    )


def test_a_file_over_the_limit_is_a_failed_event(watch, scan, inbox, settings):
    settings.MAX_FILE_SIZE = 3
    watch()
    write(inbox / "a", "four")
    scan(3)
    assert outcomes() == ["failed"]


def test_a_hundred_thousand_unchanged_files_cost_a_handful_of_queries(world, watch, inbox):
    for number in range(100_000):
        os.close(os.open(f"{inbox}/{number}", os.O_CREAT))
    watch("allow_empty: true")
    with CaptureQueriesContext(connection) as queries:
        runner.run(PollState.objects.get().pk)
    shutil.rmtree(inbox)
    assert PollState.objects.get().last_good_at
    assert len(queries) <= 20


def test_only_an_administrator_sets_the_paths(watch, inbox):
    watch()
    editor = Caller.for_user(user_with(Role.EDITOR))
    assert apply("triggers: [{name: t, file: {include: ['*.pdf']}}]", editor)
    with pytest.raises(ValidationError, match=r"file\.path: Only an administrator"):
        apply("triggers: [{name: t, file: {path: /etc}}]", editor)
    with pytest.raises(ValidationError, match="It must lie outside"):
        watch(f"recursive: true, after: move, move_to: {inbox}/done")


def test_where_files_are_taken_away_another_under_the_same_name_is_new(watch, scan, inbox):
    robot = watch("after: delete")
    write(inbox / "scan.pdf", "first")
    scan()
    write(inbox / "scan.pdf", "the second")
    robot.work()
    assert scan(3) == ["scan.pdf"] * 2


def test_a_file_is_not_taken_away_before_a_slower_trigger_has_had_it(given, watch, scan, inbox):
    robot = watch("after: delete")
    given(f"file: {{path: {inbox}/, stable_for: 30s}}", name="slow")
    write(inbox / "a")
    scan(), robot.work(), scan(8)
    assert ([event.title for event in events("slow")], list(inbox.iterdir())) == (["a"], [])


def test_a_share_below_the_root_that_goes_away_fires_nothing_again(watch, scan, inbox, monkeypatch):
    mounted, is_mount = {str(inbox / "share")}, os.path.ismount
    monkeypatch.setattr(os.path, "ismount", lambda path: str(path) in mounted or is_mount(path))
    write(inbox / "share" / "old")
    watch("recursive: true")
    scan()
    mounted.clear(), (inbox / "share" / "old").rename(inbox.with_name("old"))
    scan()
    mounted.add(str(inbox / "share")), inbox.with_name("old").rename(inbox / "share" / "old")
    assert scan() == []


def test_a_file_is_not_taken_away_before_a_paused_trigger_has_had_it(given, watch, scan, inbox, api):
    robot = watch("after: delete")
    given(f"file: {{path: {inbox}}}", name="paused")
    api.post("/triggers/paused/disable")
    write(inbox / "a")
    scan(), robot.work(), scan()
    api.post("/triggers/paused/enable")
    scan(3)
    assert ([event.title for event in events("paused")], list(inbox.iterdir())) == (["a"], [])


def test_a_file_is_not_taken_away_from_a_job_that_has_no_copy(given, watch, scan, inbox):
    robot = watch("after: delete")
    given(f"only_between: 09:00-17:00, file: {{path: {inbox}, copy: false}}", name="later")
    write(inbox / "a")
    scan(), robot.work(), scan()
    assert (outcomes("later"), (inbox / "a").exists()) == (["waiting"], True)
    given("only_between: null", name="later")
    scan()
    assert (outcomes("later"), (inbox / "a").exists()) == (["started"], True)
    robot.work(), scan()
    assert not (inbox / "a").exists()


def test_the_files_that_are_there_can_be_skipped_when_it_is_first_enabled(watch, scan, inbox, api):
    write(inbox / "old")
    watch("when: exists", "enabled: false")
    api.post("/triggers/t/enable?skip_backlog=true")
    write(inbox / "new")
    assert scan() == ["new"]


def test_two_files_of_one_name_are_two_items_even_where_references_are_unique(world, scan, inbox):
    apply("queues: [{name: q, unique_references: true}]")
    apply(f"triggers: [{{name: t, to_queue: q, file: {{path: {inbox}, after: delete}}}}]")
    for _ in range(2):
        write(inbox / "scan.pdf")
        scan(3)
    assert [item.reference.partition(" ")[0] for item in Item.objects.all()] == ["scan.pdf"] * 2


def test_a_test_uses_up_no_file(watch, scan, inbox, api):
    robot = watch("after: delete")
    write(inbox / "a")
    api.post("/triggers/t/test")
    robot.work()
    assert (scan(3), (inbox / "a").exists()) == (["", "a"], True)


def test_maintenance_of_the_whole_server_holds_the_polls_too(world, watch, scan, inbox):
    watch()
    apply("maintenance: [{name: m, schedule: {once: 2027-01-04 08:00}, duration: 1h}]")
    write(inbox / "a")
    assert scan() == []
    world.tick("2027-01-04 09:00")
    assert scan() == ["a"]
