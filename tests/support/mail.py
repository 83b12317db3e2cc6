"""Lets a test deliver mail to an account on a private Dovecot, and see what is in that account."""

import datetime
import ipaddress
import uuid
from contextlib import contextmanager
from email.message import EmailMessage

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from imapclient import DELETED, SEEN, IMAPClient

from tests.support.dovecot import dovecot
from tests.support.proxy import Proxy
from tests.support.services import require
from tests.support.waiting import free_port


@contextmanager
def mail_server(**options):
    require("dovecot")
    with dovecot(free_port(), free_port(), **options) as server:
        yield server


def compose(subject, body="Text", sender="billing@example.com", **attachments):
    """Returns the bytes of a mail. The keyword `a_pdf` adds an attachment named "a.pdf"."""
    mail = EmailMessage()
    mail["Subject"] = subject
    mail["From"] = sender
    mail["To"] = "ap@example.com"
    mail.set_content(body)
    for name, content in attachments.items():
        mail.add_attachment(content, "application", "octet-stream", filename=name.replace("_", "."))
    return mail.as_bytes(policy=mail.policy.clone(linesep="\r\n"))


def with_id(mail, name):
    return f"Message-ID: <{name.replace(' ', '-')}@example.com>\r\n".encode() + mail


class Account:
    """A mail account. It is new and empty unless a login is given."""

    def __init__(self, server, login=None):
        self.server = server
        self.login = login or uuid.uuid4().hex

    def entry(self, protocol="imap", **fields):
        """Returns the settings of a mailbox for this account, for YAML or the API."""
        return {
            "name": "box",
            "protocol": protocol,
            "host": "127.0.0.1",
            "port": self.server.imap_port if protocol == "imap" else self.server.pop3_port,
            "security": "none",
            "login": self.login,
            "password": self.server.password,
            "poll_every": "1s",
            **fields,
        }

    @contextmanager
    def client(self, folder=None):
        with IMAPClient("127.0.0.1", self.server.imap_port, ssl=False) as client:
            client.login(self.login, self.server.password)
            if folder:
                client.select_folder(folder)
            yield client

    def deliver(self, *mails, folder="INBOX", flags=(), at=None):
        """Each mail is either its bytes or only a subject. `at` is the time of arrival."""
        with self.client() as client:
            if not client.folder_exists(folder):
                client.create_folder(folder)
            for mail in mails:
                content = compose(mail) if isinstance(mail, str) else mail
                client.append(folder, content, flags, at)

    def move_all(self, folder, to):
        with self.client(folder) as client:
            client.move(client.search(), to)

    def contents(self, folder="INBOX"):
        """Returns each mail's subject, followed by * if it is read and by - if it is flagged as deleted."""
        with self.client(folder) as client:
            mails = client.fetch(client.search(), ["FLAGS", "ENVELOPE"]).values()
        subjects = []
        for mail in mails:
            subject = mail[b"ENVELOPE"].subject.decode()
            if SEEN in mail[b"FLAGS"]:
                subject += "*"
            if DELETED in mail[b"FLAGS"]:
                subject += "-"
            subjects.append(subject)
        return subjects


def create_certificate(directory):
    """Writes a self-signed certificate for 127.0.0.1. Returns its path and the path of its key."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=test")
    loopback = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
    certificate = (
        x509.CertificateBuilder()
        .issuer_name(name)
        .subject_name(name)
        .public_key(key.public_key())
        .serial_number(1)
        .not_valid_before(datetime.datetime(2020, 1, 1))
        .not_valid_after(datetime.datetime(2090, 1, 1))
        .add_extension(x509.SubjectAlternativeName([loopback]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    certificate_path = directory / "cert.pem"
    certificate_path.write_bytes(certificate.public_bytes(pem))
    key_path = directory / "key.pem"
    key_path.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    return certificate_path, key_path


class Refuser(Proxy):
    """Stands in front of a server. It answers each IMAP command that has a key of `answers` in it by itself."""

    def __init__(self, port):
        super().__init__(port)
        self.answers = {}
        self.commands = []

    def answer(self, data):
        command = data.decode(errors="replace")
        self.commands.append(command)
        for text, answer in self.answers.items():
            if text in command:
                return f"{command.split()[0]} {answer}\r\n".encode()
        return b""
