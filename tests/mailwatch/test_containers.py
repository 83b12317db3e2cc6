"""Tests that the text and files inside winmail.dat and signed mail are seen, and that unreadable mail fails."""

import struct
from email.message import EmailMessage

import pytest
from compressed_rtf import compress
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.serialization import pkcs7

from mailwatch.parsing import containers, message
from tests.support.mail import compose, create_certificate
from tests.support.world import events, outcomes

# A zip file ends in zero bytes, which must not be taken for padding.
XLSX = b"PK\x05\x06" + bytes(18)
FORWARDED = b"\x07\x03\x02\x00\x00\x00\x00\x00\xc0\x00\x00\x00\x00\x00\x00\x46"
# The DER of a CMS ContentInfo whose type is enveloped data.
ENVELOPED = bytes.fromhex("300b06092a864886f70d010703")


def attribute(level, identifier, data):
    return struct.pack("<BII", level, identifier, len(data)) + data + struct.pack("<H", sum(data) & 0xFFFF)


def properties(values):
    """Each key is a property's tag. A value is bytes or text."""
    content = struct.pack("<I", len(values))
    for tag, value in values.items():
        data = f"{value}\0".encode("utf-16-le") if isinstance(value, str) else value
        content += struct.pack("<III", tag, 1, len(data)) + data + bytes(-len(data) % 4)
    return content


def tnef_file(title, content=None, values=None):
    attributes = [attribute(2, 0x69002, bytes(14)), attribute(2, 0x18010, title.encode("cp1252") + b"\0")]
    if content is not None:
        attributes.append(attribute(2, 0x6800F, content))
    if values:
        attributes.append(attribute(2, 0x69005, properties(values)))
    return b"".join(attributes)


def tnef(*files, body=None):
    header = struct.pack("<IH", 0x223E9F78, 1) + attribute(1, 0x69007, struct.pack("<II", 1252, 0))
    return header + (attribute(1, 0x69003, properties(body)) if body else b"") + b"".join(files)


def winmail(content, text="See the file."):
    return compose("Invoice", text, winmail_dat=content)


def smime(content, content_type="application/pkcs7-mime; smime-type=signed-data", name="smime.p7m"):
    mail = EmailMessage()
    mail["Subject"] = "Invoice"
    mail.set_content(content, "application", "octet-stream", filename=name)
    mail.replace_header("Content-Type", content_type)
    return mail.as_bytes()


@pytest.fixture
def sign(tmp_path):
    certificate_path, key_path = create_certificate(tmp_path)
    certificate = x509.load_pem_x509_certificate(certificate_path.read_bytes())
    key = serialization.load_pem_private_key(key_path.read_bytes(), None)

    def signed(content):
        builder = pkcs7.PKCS7SignatureBuilder().set_data(content).add_signer(certificate, key, hashes.SHA256())
        return builder.sign(serialization.Encoding.DER, [pkcs7.PKCS7Options.Binary])

    return signed


def test_the_files_of_a_winmail_keep_their_names_and_bytes():
    content = tnef(
        tnef_file("INV88~1.PDF", b"%PDF", {0x3707001F: "inv88 für März.pdf"}),
        tnef_file("Größe.txt", b"a\r\nb\n"),
        tnef_file("sums.xlsx", values={0x37010102: XLSX}),
        tnef_file("Fwd", values={0x3701000D: FORWARDED + tnef(tnef_file("inner.pdf", bytes(3)))}),
    )
    assert message.parse(winmail(content)).attachments == [
        ("inv88 für März.pdf", b"%PDF"),
        ("Größe.txt", b"a\r\nb\n"),
        ("sums.xlsx", XLSX),
        ("inner.pdf", bytes(3)),
    ]


@pytest.mark.parametrize(
    ("body", "text_beside"),
    [
        ({0x1000001F: "Pay 5 € now"}, "Pay 5 € now"),
        ({0x10130102: b"<p>Pay 5 &euro; now"}, ""),
        ({0x10090102: compress(rb"{\rtf1\ansi\ansicpg1252 Pay 5 \'80 now}")}, ""),
    ],
    ids=["plain", "html", "rtf"],
)
def test_the_text_of_a_winmail_is_read_once(body, text_beside):
    assert message.parse(winmail(tnef(body=body), text_beside)).body == "Pay 5 € now"


def test_a_winmail_that_is_cut_off_is_refused():
    with pytest.raises(containers.ContainerError, match="cut off"):
        message.parse(winmail(tnef(tnef_file("a.pdf", bytes(100)))[:-20]))


def test_a_winmail_with_a_wrong_count_cannot_hang_the_poll(monkeypatch):
    monkeypatch.setattr(containers, "TNEF_TIMEOUT", 0.5)
    with pytest.raises(containers.ContainerError, match="could not be opened in"):
        message.parse(winmail(tnef(attribute(1, 0x69003, b"\xff" * 4))))


@pytest.mark.parametrize(
    ("content_type", "name"),
    [
        ("application/pkcs7-mime; smime-type=signed-data", "smime.p7m"),
        ("application/x-pkcs7-mime", None),
        ("application/octet-stream", "smime.p7m"),
    ],
)
def test_signed_mail_is_opened(sign, content_type, name):
    mail = message.parse(smime(sign(compose("Inner", "Pay now", inv88_pdf=b"%PDF")), content_type, name))
    assert (mail.subject, mail.body, mail.attachments) == ("Invoice", "Pay now", [("inv88.pdf", b"%PDF")])


def test_a_signed_document_stays_an_attachment(sign):
    document = sign(b"<invoice/>")
    assert message.parse(smime(document, name="invoice.xml.p7m")).attachments == [("invoice.xml.p7m", document)]


def test_a_filter_sees_inside_containers_and_what_cannot_be_opened_fails(scenario, account, sign):
    encrypted = smime(ENVELOPED, "application/pkcs7-mime; smime-type=enveloped-data")
    scenario.save_trigger("attachments: ['*.pdf']")
    account.deliver(
        smime(sign(winmail(tnef(tnef_file("inv88.pdf", b"%PDF"))))),
        encrypted,
        b"Content-Type: multipart/encrypted; boundary=b\r\n\r\n--b\r\n\r\nVersion: 1\r\n--b--\r\n",
        compose("PGP", "-----BEGIN PGP MESSAGE-----\n\nhQEM"),
        b"Content-Type: message/rfc822\r\n\r\n" + encrypted,
        smime(b"junk"),
        winmail(b"junk"),
    )
    scenario.poll()
    assert outcomes() == ["started"] + ["failed"] * 6
    assert [file.name for file in events()[0].files.order_by("pk")] == ["inv88.pdf", "mail.eml"]
    assert ["encrypted" in event.reason for event in events()[1:]] == [True] * 4 + [False] * 2
