import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from imapclient import DELETED, SEEN, IMAPClient
from imapclient.exceptions import IMAPClientAbortError, IMAPClientError

from mailwatch.message import NAMING_HEADERS
from mailwatch.models import folder_parts
from mailwatch.session import Listed, Session
from orchestrator.outbound.errors import PollError

# imaplib refuses a line over a megabyte, which the answer to a search of a large folder is.
SEARCH_SPAN = 50_000


class Imap(Session):
    has_ordered_uids = True
    client: Any = None

    def connect(self) -> None:
        mailbox = self.mailbox
        context = None if mailbox.security == "none" else self.tls()
        self.client = IMAPClient(
            *mailbox.address, ssl=mailbox.security == "ssl", ssl_context=context, timeout=self.timeout
        )
        self.client.normalise_times = False
        if mailbox.security == "starttls":
            self.client.starttls(context)

    def log_in(self) -> None:
        mailbox, self._prefixes = self.mailbox, [""]
        if mailbox.has("oauth"):
            self.client.oauth2_login(mailbox.shared_mailbox or mailbox.login, mailbox.access_token())
        else:
            self._password_login(mailbox.login)
        if mailbox.shared_mailbox and not mailbox.has("oauth"):
            if shared := self._shared_prefixes():
                self._prefixes = shared
                return
            self.close()  # Exchange has no such folder, and takes the alias in the login.
            self.connect()
            self._password_login(f"{mailbox.login}\\{mailbox.shared_mailbox}")
        self._prefixes += [prefix for prefix, _ in self._namespaces()[0] or ()]

    def _password_login(self, login: str) -> None:
        password = self.mailbox.password
        (self.client.login if (login + password).isascii() else self.client.plain_login)(login, password)

    def _namespaces(self) -> Any:
        if self.client.has_capability("ID"):  # NetEase opens no folder without it.
            self.client.id_({"name": "Robot Orchestrator"})
        return self.client.namespace() if self.client.has_capability("NAMESPACE") else (None, None, None)

    def _shared_prefixes(self) -> list[str]:
        _, others, shared = self._namespaces()
        return [
            f"{prefix}{self.mailbox.shared_mailbox}{separator}"
            for prefix, separator in (*(others or ()), *(shared or ()))
        ]

    def find(self, typed: str) -> str | None:
        """Whatever the server's separator and prefix. Only among the shared mailbox's, if there is one."""
        names = [
            name for flags, _, name in self.client.list_folders() if b"\\noselect" not in [f.lower() for f in flags]
        ]
        if exact := next((p + typed for p in self._prefixes if typed and p + typed in names), None):
            return exact
        by_parts = {tuple(folder_parts(unicodedata.normalize("NFC", str(name)))): str(name) for name in names}
        parts = folder_parts(unicodedata.normalize("NFC", typed))
        for prefix in self._prefixes:
            start = folder_parts(prefix) if prefix else []
            # A shared inbox may be the shared mailbox's own folder.
            for wanted in ([*start, *parts], *([start] if start and parts == ["inbox"] else [])):
                if found := by_parts.get(tuple(wanted)):
                    return found
        return None

    def open(self, folder: str) -> str:
        shared = self._prefixes[0]
        # A server need not list the folders of others, even those that it lets us open.
        guess = shared and shared + (shared[-1].join(re.split(r"[/\\|]", folder)) or "INBOX")
        if not (name := self.find(folder) or guess):
            known = ", ".join(str(name) for _, _, name in self.client.list_folders()[:15])
            raise PollError(f"Folder: there is no {folder or 'INBOX'}. The mailbox has: {known}.")
        try:
            # Read-only, so that merely looking changes nothing.
            self._status, self._name = self.client.select_folder(name, readonly=True), name
        except IMAPClientAbortError:
            raise
        except IMAPClientError as error:
            raise PollError(f"Folder: {name} cannot be opened: {self.said(error)}.") from None
        return str(self._status[b"UIDVALIDITY"])

    def highest_uid(self) -> int:
        if b"UIDNEXT" in self._status:
            return int(self._status[b"UIDNEXT"]) - 1
        return max(self.client.search(["UID", "*"]), default=0) if self._status[b"EXISTS"] else 0

    def uids(self, after: int = 0) -> list[str]:
        highest = self.highest_uid()
        span = SEARCH_SPAN if self._status[b"EXISTS"] > SEARCH_SPAN else max(highest, 1)
        # Never n:*, which gives the last mail even if its UID is below n.
        ranges = (f"{low}:{min(low + span - 1, highest)}" for low in range(after + 1, highest + 1, span))
        return [str(uid) for part in ranges for uid in sorted(self.client.search(["UID", part])) if uid > after]

    def _fetch(self, uids: list[str], items: list[str]) -> dict[str, dict[bytes, Any]]:
        found = self.client.fetch([int(uid) for uid in uids], items)
        return {uid: found[int(uid)] for uid in uids if int(uid) in found}

    def listed(self, uids: list[str]) -> Iterator[Listed]:
        for uid, facts in self._fetch(uids, ["FLAGS", "RFC822.SIZE", "INTERNALDATE"]).items():
            if DELETED not in facts[b"FLAGS"]:
                yield Listed(uid, facts[b"RFC822.SIZE"], SEEN in facts[b"FLAGS"], facts[b"INTERNALDATE"])

    def headers(self, uids: list[str]) -> dict[str, bytes]:
        found = self._fetch(uids, [f"BODY.PEEK[HEADER.FIELDS ({' '.join(NAMING_HEADERS).upper()})]"]) if uids else {}
        return {
            uid: next((v or b"" for k, v in facts.items() if k.startswith(b"BODY")), b"")
            for uid, facts in found.items()
        }

    def fetch(self, uid: str) -> bytes | None:
        content: bytes | None = self._fetch([uid], ["BODY.PEEK[]"]).get(uid, {}).get(b"BODY[]")
        return content

    def _writable(self, flag: bytes) -> None:
        status = self.client.select_folder(self._name)
        if status[b"UIDVALIDITY"] != self._status[b"UIDVALIDITY"]:
            raise PollError(f"Folder: {self._name} was replaced during the poll.")
        # Known beforehand, or a mail that cannot be deleted would be copied again at every poll.
        if flag not in status.get(b"PERMANENTFLAGS", [flag]):
            raise PollError(f"Folder: this login may not change the mail in {self._name}.")

    def mark_read(self, uids: list[str]) -> None:
        self._writable(SEEN)
        self.client.add_flags(list(map(int, uids)), [SEEN], silent=True)
        if any(not mail.is_read for mail in self.listed(uids)):
            raise PollError(f"Folder: the server does not keep mail in {self._name} marked as read.")

    def remove(self, uids: list[str], move_to: str) -> list[str]:
        target = move_to and (self.find(move_to) or self._create(move_to))
        if target == self._name:
            raise PollError(f"Folder: {move_to} is the watched folder itself.")
        self._writable(DELETED)
        if not (numbers := [int(mail.uid) for mail in self.listed(uids)]):
            return uids
        if target and self.client.has_capability("MOVE"):
            self.client.move(numbers, target)
        else:
            if target:
                self.client.copy(numbers, target)
            self.client.add_flags(numbers, [DELETED], silent=True)
            # Any other way to expunge would also remove what other people have flagged.
            if self.client.has_capability("UIDPLUS"):
                self.client.uid_expunge(numbers)
        if any(self.listed(uids)):
            raise PollError(f"Folder: the server does not let mail be removed from {self._name}.")
        return uids

    def _create(self, typed: str) -> str:
        separator = (self.client.list_folders()[0][1] or b"/").decode()
        name = separator.join(part.strip() for part in re.split(r"[/\\|.]", typed))
        name = name if name.startswith(self._prefixes[-1]) else self._prefixes[-1] + name
        self.client.create_folder(name)
        return name

    def close(self) -> None:
        """Not by CLOSE, which expunges."""
        if client := self.client:
            try:
                client.socket().settimeout(2)
                client.logout()
            finally:
                client.shutdown()
