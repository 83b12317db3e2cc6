"""Accounts on a private Dovecot, as the sender and the mailbox's human owner see them."""

import datetime
import ipaddress
import uuid
from contextlib import contextmanager
from email.message import EmailMessage

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from imapclient import IMAPClient

from tests.support.dovecot import dovecot
from tests.support.services import require
from tests.support.waiting import free_port


@contextmanager
def mail_server(**options):
    require("dovecot")
    with dovecot(free_port(), free_port(), **options) as server:
        yield server


def compose(subject, body="Text", sender="billing@example.com", **attachments):
    mail = EmailMessage()
    mail["Subject"], mail["From"], mail["To"] = subject, sender, "ap@example.com"
    mail.set_content(body)
    for name, content in attachments.items():
        mail.add_attachment(content, "application", "octet-stream", filename=name.replace("_", "."))
    return mail.as_bytes(policy=mail.policy.clone(linesep="\r\n"))


class Account:
    def __init__(self, server, login=None):
        self.server, self.login = server, login or uuid.uuid4().hex

    def entry(self, protocol="imap", **fields):
        port = self.server.imap_port if protocol == "imap" else self.server.pop3_port
        place = {"protocol": protocol, "host": "127.0.0.1", "port": port, "security": "none"}
        return {
            "name": "box",
            **place,
            "login": self.login,
            "password": self.server.password,
            "poll_every": "1s",
        } | fields

    @contextmanager
    def client(self, folder=None):
        with IMAPClient("127.0.0.1", self.server.imap_port, ssl=False) as client:
            client.login(self.login, self.server.password)
            if folder:
                client.select_folder(folder)
            yield client

    def deliver(self, *mails, folder="INBOX", flags=(), at=None):
        with self.client() as client:
            if not client.folder_exists(folder):
                client.create_folder(folder)
            for mail in mails:
                client.append(folder, compose(mail) if isinstance(mail, str) else mail, flags, at)

    def contents(self, folder="INBOX"):
        """Each mail's subject, with * after it if it is read and - if it is flagged as deleted."""
        with self.client(folder) as client:
            found = client.fetch(client.search(), ["FLAGS", "ENVELOPE"]).values()
        marks = {b"\\Seen": "*", b"\\Deleted": "-"}
        return [m[b"ENVELOPE"].subject.decode() + "".join(marks.get(flag, "") for flag in m[b"FLAGS"]) for m in found]


def certificate(folder):
    """Self-signed, for 127.0.0.1."""
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    builder = x509.CertificateBuilder(
        name, name, key.public_key(), 1, datetime.datetime(2020, 1, 1), datetime.datetime(2090, 1, 1)
    ).add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), critical=False)
    pem = serialization.Encoding.PEM
    (folder / "cert.pem").write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem))
    (folder / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return folder / "cert.pem", folder / "key.pem"
