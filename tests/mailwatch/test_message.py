"""Tests parsing a mail, and matching it against a trigger's filters."""

import base64
import hashlib
import json
from pathlib import Path

import pytest

from mailwatch.matching import matches
from mailwatch.models import MailTrigger
from mailwatch.parsing import fingerprints, message
from tests.support.mail import compose

CASES = Path(__file__).with_name("cases")


@pytest.mark.parametrize("case", json.loads((CASES / "cases.json").read_text()), ids=lambda case: case["file"])
def test_each_sample_mail_gives_the_expected_fields_and_attachments(case):
    mail = message.parse((CASES / case["file"]).read_bytes())
    assert (mail.subject, mail.sender) == (case["subject"], case["sender"])
    assert mail.event_data["automatic"] is ("out-of-office" in case["file"])
    assert case["body_contains"] in " ".join(mail.body.split())
    assert case.get("body_lacks", "\0") not in mail.body
    attachments = [file for file in mail.attachments if not file.name.endswith(".eml")]
    actual = [(file.name, hashlib.sha256(file.content).hexdigest()) for file in attachments]
    expected = [(file["name"] or "attachment-1.pdf", file["sha256"]) for file in case["attachments"]]
    assert actual == expected


def encoded_word(text, charset_label, real_codec):
    """Leaves out the padding, as some senders do."""
    encoded = base64.b64encode(text.encode(real_codec)).decode().rstrip("=")
    return f"=?{charset_label}?B?{encoded}?="


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        (encoded_word("똠방각하 청구서", "ks_c_5601-1987", "cp949").encode(), "똠방각하 청구서"),
        (encoded_word("“5 €”", "iso-8859-1", "cp1252").encode(), "“5 €”"),
        (encoded_word("①請求", "shift_jis", "cp932").encode(), "①請求"),
        (encoded_word("Größe", "x-unknown", "utf-8").encode(), "Größe"),
        (b"Re: =?utf-8?q?a_b?= =?iso-8859-1?q?=E6?= C:\\users", "Re: a bæ C:\\users"),
        ("Reçu déjà".encode("cp1252"), "Reçu déjà"),
        ("voilà".encode(), "voilà"),
    ],
)
def test_a_header_is_decoded_even_if_its_charset_is_wrong_or_missing(header, expected):
    assert message.parse(b"Subject: " + header + b"\r\n\r\n").subject == expected


@pytest.mark.parametrize(
    "from_header",
    [
        '"Doe, J" <j@example.com>',
        "Doe, J <j@example.com>",
        "boss@example.org <j@example.com>",
        "j@example.com (J)",
        "<j@example.com",
    ],
)
def test_the_sender_is_the_address_and_not_the_display_name(from_header):
    assert message.parse(f"From: {from_header}\r\nTo: ;;<\r\n\r\n".encode()).sender == "j@example.com"


def test_an_encoded_file_name_is_decoded():
    name = encoded_word("Счёт 1/2.pdf", "utf-8", "utf-8")
    mail = message.parse(f'Content-Type: application/pdf; name="{name}"\r\n\r\nx'.encode())
    assert mail.attachments == [("Счёт 1/2.pdf", b"x")]


def test_a_forwarded_mail_without_a_file_name_gets_one():
    mail = message.parse((CASES / "30-forwarded-message.eml").read_bytes())
    assert mail.attachments[0].name == "attachment-1.eml"


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({}, True),
        ({"subject": ["nothing", "RELEVE\u0301  de"]}, True),
        ({"subject": ["relevé"], "body": ["absent"]}, False),
        ({"body": ["two lines"], "attachments": ["*.PDF"]}, True),
        ({"attachments": ["scan [?].pdf"]}, True),
        ({"attachments": ["*.xml"]}, False),
        ({"sender": ["@example.com", "x"]}, True),
        ({"sender": ["boss@example.org"]}, False),
    ],
)
def test_every_filter_must_match_the_decoded_text(filters, expected):
    content = compose("Relevé de mai", "on two\nlines", '"boss@example.org" <x@example.com>', **{"Scan [1].pdf": b"1"})
    assert matches(MailTrigger(**filters), message.parse(content)) is expected


@pytest.mark.parametrize(
    ("headers", "name"),
    [
        ("Content-Disposition: attachment; filename=M_rz.pdf; filename*=UTF-8''M%C3%A4rz.pdf", "März.pdf"),
        ("Content-Disposition: attachment; filename*=UTF-8''счёт.pdf", "счёт.pdf"),
        ("Content-Type: application/pdf name=a.pdf", "a.pdf"),
        ("Subject: folded\r\nwithout a space\r\nX-Mailer : odd\r\nContent-Type: application/pdf; name=a.pdf", "a.pdf"),
        ("\ufeffContent-Type: application/pdf; name=a.pdf", "a.pdf"),
    ],
)
def test_an_attachment_is_found_despite_malformed_headers(headers, name):
    content = f"{headers}\r\nContent-Transfer-Encoding: base64\r\n\r\nYQ==\r\nYmM*=\r\n".encode()
    assert message.parse(content).attachments == [(name, b"abc")]


def test_a_missing_charset_is_taken_from_the_meta_tag_or_the_content_type():
    html = "Content-Type: text/html\r\n\r\n<meta charset=windows-1251><body>Счёт"
    plain = "Subject: Счёт\r\nContent-Type: text/plain; charset=windows-1251\r\n\r\n"
    assert message.parse(html.encode("cp1251")).body == "Счёт"
    assert message.parse(plain.encode("cp1251")).subject == "Счёт"


def test_marked_sections_in_html_are_skipped():
    """This relies on two undocumented methods of HTMLParser, which otherwise raises on the last section."""
    html = b"Content-Type: text/html\r\n\r\n<![if !supportLists]>1.<![endif]> Pay<![unknown]> now"
    assert message.parse(html).body == "1. Pay now"


def test_fingerprints_are_computed_as_in_earlier_releases():
    """They are stored, so with other values seen mail would not be recognized."""
    content = (CASES / "01-plain.eml").read_bytes()
    assert fingerprints.content_fingerprint(content) == hashlib.sha256(content).hexdigest()
    expected = "8bf60d4e4b21ca0db9e53e3b483412e0172879f2da002d0b8815e94818341ce3"
    assert fingerprints.header_fingerprint(content) == expected
