"""What IMAP and POP3 have in common: one connection, which says at which step it failed."""

import imaplib
import poplib
import socket
import ssl
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime

from mailwatch.models import Mailbox
from orchestrator.outbound.errors import PollError
from orchestrator.vault.masking import mask

MAX_MAIL = 50 * 2**20
TIMEOUT = 30.0
REFUSALS = (imaplib.IMAP4.error, poplib.error_proto)


@dataclass
class Listed:
    """A mail as the server lists it."""

    uid: str
    size: int
    is_read: bool = False
    received_at: datetime | None = None
    marked_at: datetime | None = None  # as read, by one of the triggers


class Session:
    has_ordered_uids: bool

    def __init__(self, mailbox: Mailbox, timeout: float) -> None:
        self.mailbox, self.timeout = mailbox, timeout

    def connect(self) -> None:
        raise NotImplementedError

    def log_in(self) -> None:
        raise NotImplementedError

    def find(self, typed: str) -> str | None:
        """The server's own name for a folder."""
        return None

    def open(self, folder: str) -> str:
        """Returns what makes its UIDs valid."""
        raise NotImplementedError

    def highest_uid(self) -> int:
        return 0

    def uids(self, after: int = 0) -> list[str]:
        raise NotImplementedError

    def listed(self, uids: list[str]) -> Iterable[Listed]:
        """Less those that are gone."""
        raise NotImplementedError

    def headers(self, uids: list[str]) -> dict[str, bytes]:
        raise NotImplementedError

    def fetch(self, uid: str) -> bytes | None:
        raise NotImplementedError

    def mark_read(self, uids: list[str]) -> None:
        raise NotImplementedError

    def remove(self, uids: list[str], move_to: str) -> list[str]:
        """Returns those that are known to be gone."""
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError

    def tls(self) -> ssl.SSLContext:
        context = ssl.create_default_context()
        try:
            if self.mailbox.ca_file:
                context.load_verify_locations(self.mailbox.ca_file)
        except OSError as error:
            raise PollError(f"Certificate: {self.mailbox.ca_file} cannot be used: {error.strerror}.") from None
        return context

    def said(self, error: Exception) -> str:
        text = error.args[0].decode(errors="replace") if error.args and isinstance(error.args[0], bytes) else str(error)
        text = text.removeprefix("b'").removesuffix("'") if text.startswith("b'") else text
        return mask(text, self.mailbox.password)[:300].rstrip(".")


@contextmanager
def session_for(mailbox: Mailbox, timeout: float | None = None) -> Iterator[Session]:
    """Always closed again, since connections that pile up get a client shut out."""
    from mailwatch.imap import Imap
    from mailwatch.pop3 import Pop3

    session = (Imap if mailbox.protocol == "imap" else Pop3)(mailbox, timeout or TIMEOUT)
    host, port = mailbox.address
    try:
        session.connect()
        _log_in(session)
        yield session
    except (socket.gaierror, UnicodeError):
        raise PollError(f"Name: the host name {host} is not known.") from None
    except ssl.SSLCertVerificationError as error:
        raise PollError(
            f"Certificate: that of {host} is not trusted: {error.verify_message}. Your own authority needs a CA file."
        ) from None
    except ssl.SSLError as error:
        raise PollError(
            f"Connection: {host}:{port} does not speak TLS there ({error.reason}). Check port and security."
        ) from None
    except TimeoutError:
        raise PollError(f"Connection: {host}:{port} does not answer in time.") from None
    except (OSError, *REFUSALS) as error:
        raise PollError(f"Connection: to {host}:{port} it failed: {session.said(error)}.") from None
    finally:
        with suppress(OSError, *REFUSALS):
            session.close()


def _log_in(session: Session) -> None:
    mailbox = session.mailbox
    if not mailbox.password and not mailbox.has("oauth"):
        raise PollError("Login: the mailbox has no password.")
    try:
        session.log_in()
    except REFUSALS as error:
        said = session.said(error)
        # A dropped connection or a busy server says nothing about the password.
        if isinstance(error, imaplib.IMAP4.abort) or any(
            word in said for word in ("EOF", "socket error", "UNAVAILABLE", "IN-USE", "SYS/TEMP")
        ):
            raise
        mailbox.forget_access_token()
        raise PollError(f"Login: {mailbox.login} was refused: {said}.", is_login=True) from None
