import base64
import poplib
from collections.abc import Iterator
from typing import Any

from mailwatch.session import MAX_MAIL, Listed, Session

# poplib raises on a line over 2,048 bytes, which generated HTML often is. The mail's size is the limit.
vars(poplib)["_MAXLINE"] = MAX_MAIL


class Pop3(Session):
    has_ordered_uids = False
    client: Any = None

    def connect(self) -> None:
        mailbox = self.mailbox
        if mailbox.security == "ssl":
            # Without a context, poplib verifies no certificate.
            self.client = poplib.POP3_SSL(*mailbox.address, timeout=self.timeout, context=self.tls())
        else:
            self.client = poplib.POP3(*mailbox.address, timeout=self.timeout)
        if mailbox.security == "starttls":
            self.client.stls(self.tls())

    def log_in(self) -> None:
        mailbox = self.mailbox
        if mailbox.has("oauth"):
            proof = f"user={mailbox.shared_mailbox or mailbox.login}\x01auth=Bearer {mailbox.access_token()}\x01\x01"
            self.client._shortcmd("AUTH XOAUTH2")
            if not self.client._shortcmd(base64.b64encode(proof.encode()).decode()).startswith(b"+OK"):
                self.client._shortcmd("")  # The server has sent details, and refuses once they are acknowledged.
        else:
            self.client.user("\\".join(filter(None, [mailbox.login, mailbox.shared_mailbox])))
            self.client.pass_(mailbox.password)

    def open(self, folder: str) -> str:
        # A mail's number changes when another is deleted. Only its UIDL is its own.
        lines = (line.decode("latin-1").split() for line in self.client.uidl()[1])
        self._numbers = {uid[:200]: int(number) for number, uid, *_ in lines}
        return "uidl"

    def uids(self, after: int = 0) -> list[str]:
        return list(self._numbers)

    def listed(self, uids: list[str]) -> Iterator[Listed]:
        return (Listed(uid, int(self.client.list(self._numbers[uid]).split()[2])) for uid in uids)

    def headers(self, uids: list[str]) -> dict[str, bytes]:
        return {uid: b"\r\n".join(self.client.top(self._numbers[uid], 0)[1]) + b"\r\n" for uid in uids}

    def fetch(self, uid: str) -> bytes:
        return b"\r\n".join(self.client.retr(self._numbers[uid])[1]) + b"\r\n"

    def remove(self, uids: list[str], move_to: str) -> list[str]:
        """A deletion happens only at QUIT, so it is known to be done only when the mail is no longer listed."""
        for uid in uids:
            if uid in self._numbers:
                self.client.dele(self._numbers[uid])
        return [uid for uid in uids if uid not in self._numbers]

    def close(self) -> None:
        if client := self.client:
            try:
                client.sock.settimeout(5)
                client.quit()
            finally:
                client.close()
