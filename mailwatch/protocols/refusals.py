"""Tells a server that is busy from one that refuses a login or a mail. Only the text of its answer says which."""

import re
from datetime import timedelta

MAX_WAIT = timedelta(hours=2)

_BUSY = re.compile(
    r"throttl|unavailable|not connected|temporar|in-?use\]|sys/temp|login-delay|\[limit\]|bandwidth limit"
    # "Too many login failures" is about the password.
    r"|too many (?![\w ]*(fail|invalid|attempt))",
    re.IGNORECASE,
)
# Exchange Online writes "Request is throttled. Suggested Backoff Time: 299961 milliseconds".
_WAIT = re.compile(r"backoff time: *(\d{1,12}) milliseconds", re.IGNORECASE)
# The libraries raise the same class for a refusal and for a connection that has ended.
_DISCONNECTED = re.compile(r"\bEOF\b|socket error")


def is_busy(error: Exception) -> bool:
    return bool(_BUSY.search(str(error)))


def is_disconnected(error: Exception) -> bool:
    return bool(_DISCONNECTED.search(str(error)))


def requested_wait(error: Exception) -> timedelta | None:
    """Returns how long the server has asked us to wait, if it has."""
    match = _WAIT.search(str(error))
    return min(timedelta(milliseconds=int(match[1])), MAX_WAIT) if match else None
