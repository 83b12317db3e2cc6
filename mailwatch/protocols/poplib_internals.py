"""Contains every use of poplib's private names, for two things that it has no public way to do.

tests/mailwatch/test_poplib_internals.py fails if a new Python changes them.
"""

import poplib


def set_max_line_length(length: int) -> None:
    """poplib raises on a line over 2,048 bytes, and has no setting for that. This affects the whole process."""
    vars(poplib)["_MAXLINE"] = length


def send_line(client: poplib.POP3, line: str) -> bytes:
    """Sends any line and returns the server's answer. OAuth needs AUTH, which poplib has no method for."""
    answer: bytes = vars(poplib.POP3)["_shortcmd"](client, line)
    return answer
