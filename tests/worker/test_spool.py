from robot_orchestrator_sdk.events import safe_file_name

from worker.spool import HEAD, SEGMENT, TAIL, Log, Spool


def test_a_long_log_keeps_its_head_and_its_tail_across_a_restart(tmp_path):
    content = b"".join(b"%09d\n" % number for number in range(700_000))
    log = Log(tmp_path)
    for start in range(0, len(content), 70_001):
        log.append(content[start : start + 70_001])
    log = Log(tmp_path)
    head = log.read(5)
    tail = log.read(head.offset + len(head.content))
    assert (head.content, head.is_last) == (content[5:HEAD], False)
    assert (tail.content, tail.is_last) == (content[tail.offset :], True)
    assert len(tail.content) >= TAIL
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= HEAD + TAIL + SEGMENT


def test_what_a_full_disk_refuses_leaves_no_hole_in_the_log(tmp_path):
    log = Log(tmp_path)
    (tmp_path / "0.log").symlink_to("/dev/full")
    log.append(b"lost")
    (tmp_path / "0.log").unlink()
    log.append(b"kept")
    assert (log.size, log.read(0).content) == (4, b"kept")


def test_what_others_put_beside_a_spool_does_not_keep_the_robot_from_starting(tmp_path):
    spool = Spool.create(tmp_path, 7, "nonce")
    spool.log.append(b"ours")
    (spool.folder / "debug.log").write_text("A script wrote this beside its event file.")
    (tmp_path / "7 - Copy").mkdir()
    assert [(each.job_id, each.log.size) for each in Spool.left_in(tmp_path)] == [(7, 4)]


def test_a_senders_file_name_is_never_a_path():
    names = ["../../etc/passwd", "C:\\x\\a.pdf", "NUL.txt", "", "æ" * 300 + ".pdf"]
    assert [safe_file_name(name) for name in names] == [
        "_.._etc_passwd",
        "C__x_a.pdf",
        "fileNUL.txt",
        "file",
        "æ" * 50 + ".pdf",
    ]
