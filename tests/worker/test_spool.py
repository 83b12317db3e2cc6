"""Tests the files that the robot keeps on disk for a job."""

from robot_orchestrator_sdk.events import safe_file_name

from worker.protocol.logs import LOG_HEAD_SIZE, LOG_TAIL_SIZE
from worker.spool import SEGMENT_SIZE, Log, Spool


def test_a_long_log_keeps_its_head_and_its_tail_across_a_restart(tmp_path):
    content = b"".join(b"%09d\n" % number for number in range(700_000))
    log = Log(tmp_path)
    for start in range(0, len(content), 70_001):
        log.append(content[start : start + 70_001])
    log = Log(tmp_path)
    head = log.read(5)
    tail = log.read(head.offset + len(head.content))
    assert head.content == content[5:LOG_HEAD_SIZE]
    assert not head.is_last
    assert tail.content == content[tail.offset :]
    assert tail.is_last
    assert len(tail.content) >= LOG_TAIL_SIZE
    size_on_disk = sum(path.stat().st_size for path in tmp_path.iterdir())
    assert size_on_disk <= LOG_HEAD_SIZE + LOG_TAIL_SIZE + SEGMENT_SIZE


def test_output_dropped_on_a_full_disk_leaves_no_gap_in_the_log(tmp_path):
    log = Log(tmp_path)
    (tmp_path / "0.log").symlink_to("/dev/full")
    log.append(b"lost")
    (tmp_path / "0.log").unlink()
    log.append(b"kept")
    assert log.size == 4
    assert log.read(0).content == b"kept"


def test_unrelated_files_and_directories_in_the_spool_are_ignored(tmp_path):
    spool = Spool.create(tmp_path, 7, "nonce")
    spool.log.append(b"text")
    (spool.directory / "debug.log").write_text("A script wrote this beside its event file.")
    (tmp_path / "7 - Copy").mkdir()
    [leftover] = Spool.find_all(tmp_path)
    assert leftover.job_id == 7
    assert leftover.log.size == 4


def test_unsafe_file_names_are_made_safe():
    names = ["../../etc/passwd", "C:\\x\\a.pdf", "NUL.txt", "", "æ" * 300 + ".pdf"]
    assert [safe_file_name(name) for name in names] == [
        "_.._etc_passwd",
        "C__x_a.pdf",
        "fileNUL.txt",
        "file",
        "æ" * 50 + ".pdf",
    ]
