"""Run a private Dovecot 2.3 (IMAP and POP3) on 127.0.0.1 for the length of a test.

Needs the Debian packages dovecot-imapd and dovecot-pop3d. Any user name logs in
with PASSWORD and gets an empty mailbox, so one server can serve a whole test
run if each test picks its own name.
"""

from __future__ import annotations

import grp
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

HOST = "127.0.0.1"
PASSWORD = "test-password"
TEMPLATE = Path(__file__).with_name("dovecot.conf.in")


@dataclass(frozen=True)
class Tls:
    """A PEM certificate and key, and the ports for implicit TLS.

    The plain ports then offer STARTTLS and STLS as well.
    """

    cert: Path
    key: Path
    imaps_port: int
    pop3s_port: int


@dataclass(frozen=True)
class Dovecot:
    """A running server."""

    imap_port: int
    pop3_port: int
    pid: int
    root: Path
    host: str = HOST
    password: str = PASSWORD

    def log(self) -> str:
        """Return what the server has logged so far."""
        return (self.root / "dovecot.log").read_text(errors="replace")


def find_dovecot() -> str | None:
    """Return the path of the server program, or None if it is not installed."""
    return shutil.which("dovecot") or shutil.which("dovecot", path="/usr/sbin")


@contextmanager
def dovecot(
    imap_port: int,
    pop3_port: int,
    *,
    separator: str = "/",
    prefix: str = "",
    tls: Tls | None = None,
    extra: str = "",
    timeout: float = 20.0,
) -> Iterator[Dovecot]:
    """Start a server on two free ports; stop it and delete its mail on exit.

    `separator` and `prefix` set the form of mail folder names, such as "." and "INBOX.".
    `extra` is appended to the configuration.
    """
    program = find_dovecot()
    if program is None:
        raise RuntimeError("install dovecot-imapd and dovecot-pop3d")
    # Dovecot will not handle mail or logins as root.
    as_root = os.geteuid() == 0
    user = pwd.getpwnam("dovecot") if as_root else pwd.getpwuid(os.geteuid())
    # The directory holds Unix sockets, so its path has to be short, and the
    # unprivileged user has to be able to reach it.
    with tempfile.TemporaryDirectory(prefix="dovecot-") as directory:
        root = Path(directory)
        root.chmod(0o755)
        (root / "home").mkdir()
        os.chown(root / "home", user.pw_uid, user.pw_gid)
        placeholders = {
            "ROOT": root,
            "USER": user.pw_name,
            "GROUP": grp.getgrgid(user.pw_gid).gr_name,
            "LOGIN_USER": "dovenull" if as_root else user.pw_name,
            "UID": user.pw_uid,
            "GID": user.pw_gid,
            "PASSWORD": PASSWORD,
            "SEPARATOR": separator,
            "PREFIX": prefix,
            "IMAP_PORT": imap_port,
            "POP3_PORT": pop3_port,
            "IMAPS_PORT": tls.imaps_port if tls else 0,
            "POP3S_PORT": tls.pop3s_port if tls else 0,
            "TLS": (
                f"ssl = yes\nssl_cert = <{tls.cert.resolve()}\nssl_key = <{tls.key.resolve()}" if tls else "ssl = no"
            ),
            "EXTRA": extra,
        }
        text = TEMPLATE.read_text()
        for key, value in placeholders.items():
            text = text.replace(f"@{key}@", str(value))
        config = root / "dovecot.conf"
        config.write_text(text)
        with (root / "dovecot.log").open("ab") as log:
            process = subprocess.Popen(
                [program, "-F", "-c", str(config)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        server = Dovecot(imap_port, pop3_port, process.pid, root)
        try:
            _wait_until_ready(server, process, timeout)
            yield server
        finally:
            _stop(process)


def _wait_until_ready(server: Dovecot, process: subprocess.Popen[bytes], timeout: float) -> None:
    deadline = time.monotonic() + timeout
    # The pid file appears once the ports are bound. Waiting for it keeps another
    # program on the same port from being mistaken for this server.
    while not (
        (server.root / "run" / "master.pid").exists()
        and _answers_with(server.imap_port, b"* OK")
        and _answers_with(server.pop3_port, b"+OK")
    ):
        if process.poll() is not None or time.monotonic() > deadline:
            raise RuntimeError(f"Dovecot did not start:\n{server.log()}")
        time.sleep(0.02)


def _answers_with(port: int, greeting: bytes) -> bool:
    try:
        with socket.create_connection((HOST, port), timeout=2) as sock, sock.makefile("rb") as file:
            return file.readline().startswith(greeting)
    except OSError:
        return False


def _stop(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is not None:
        return
    # A normal stop takes a second and leaves open connections running. The mail is
    # thrown away anyway, so end the server's own process group at once.
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
