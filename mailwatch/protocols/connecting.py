"""Opens a session to a mailbox, and turns each failure into a message that names the failed step."""

import imaplib
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from mailwatch.models import Mailbox
from mailwatch.protocols.pop3 import Pop3Session
from mailwatch.protocols.session import PROTOCOL_ERRORS, Session
from orchestrator.outbound.errors import PollError

TIMEOUT = 30.0  # seconds
# An error with one of these texts means a dropped connection or a busy server.
TEMPORARY_ERROR_TEXTS = ("EOF", "socket error", "UNAVAILABLE", "IN-USE", "SYS/TEMP")


@contextmanager
def open_session(mailbox: Mailbox, timeout: float | None = None) -> Iterator[Session]:
    """Connects and logs in. A network error inside the `with` block also becomes a `PollError`."""
    from mailwatch.protocols.imap import ImapSession  # It loads IMAPClient, which most services never need.

    session_class = ImapSession if mailbox.protocol == "imap" else Pop3Session
    session = session_class(mailbox, timeout or TIMEOUT)
    host, port = mailbox.address
    try:
        session.connect()
        _log_in(session)
        yield session
    except (socket.gaierror, UnicodeError):
        raise PollError(f"Name: the host name {host} is not known.") from None
    except ssl.SSLCertVerificationError as error:
        raise PollError(
            f"Certificate: the certificate of {host} is not trusted: {error.verify_message}. "
            "If your own certificate authority issued it, set the mailbox's CA file."
        ) from None
    except ssl.SSLError as error:
        raise PollError(
            f"Connection: TLS with {host}:{port} failed ({error.reason}). "
            "Check the mailbox's port and security settings."
        ) from None
    except TimeoutError:
        raise PollError(f"Connection: {host}:{port} does not answer in time.") from None
    except (OSError, *PROTOCOL_ERRORS) as error:
        reason = session.describe_error(error)
        raise PollError(f"Connection: the connection to {host}:{port} failed: {reason}.") from None
    finally:
        # Servers block a client that leaves too many connections open.
        if session.has_connected:
            with suppress(OSError, *PROTOCOL_ERRORS):
                session.close()


def _log_in(session: Session) -> None:
    mailbox = session.mailbox
    if not mailbox.password and not mailbox.has_value("oauth"):
        raise PollError("Login: the mailbox has no password.")
    try:
        session.log_in()
    except PROTOCOL_ERRORS as error:
        reason = session.describe_error(error)
        # A refused login backs off for a long time, so a temporary error must not count as one.
        if isinstance(error, imaplib.IMAP4.abort) or any(text in reason for text in TEMPORARY_ERROR_TEXTS):
            raise
        mailbox.forget_access_token()
        raise PollError(f"Login: {mailbox.login} was refused: {reason}.", is_login=True) from None
