from robot_orchestrator_sdk.events import safe_file_name

from worker.spool import HEAD, SEGMENT, TAIL, Log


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


def test_a_senders_file_name_is_never_a_path():
    names = ["../../etc/passwd", "C:\\x\\a.pdf", "NUL.txt", "", "æ" * 300 + ".pdf"]
    assert [safe_file_name(name) for name in names] == [
        "_.._etc_passwd",
        "C__x_a.pdf",
        "fileNUL.txt",
        "file",
        "æ" * 50 + ".pdf",
    ]
