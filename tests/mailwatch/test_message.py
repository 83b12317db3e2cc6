import base64
import hashlib
import json
from pathlib import Path

import pytest

from mailwatch import message
from mailwatch.matching import matches
from mailwatch.models import MailTrigger
from tests.support.mail import compose

CASES = Path(__file__).with_name("cases")


@pytest.mark.parametrize("case", json.loads((CASES / "cases.json").read_text()), ids=lambda case: case["file"])
def test_a_mail_is_read_right(case):
    mail = message.parse((CASES / case["file"]).read_bytes())
    assert (mail.subject, mail.sender, mail.data["automatic"]) == (
        case["subject"],
        case["sender"],
        "out-of-office" in case["file"],
    )
    assert case["body_contains"] in " ".join(mail.body.split())
    assert case.get("body_lacks", "\0") not in mail.body
    files = [
        (name, hashlib.sha256(content).hexdigest()) for name, content in mail.attachments if not name.endswith(".eml")
    ]
    assert files == [(file["name"] or "attachment-1.pdf", file["sha256"]) for file in case["attachments"]]


def word(text, label, codec):
    return f"=?{label}?B?{base64.b64encode(text.encode(codec)).decode().rstrip('=')}?="


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        (word("똠방각하 청구서", "ks_c_5601-1987", "cp949").encode(), "똠방각하 청구서"),
        (word("“5 €”", "iso-8859-1", "cp1252").encode(), "“5 €”"),
        (word("①請求", "shift_jis", "cp932").encode(), "①請求"),
        (word("Größe", "x-unknown", "utf-8").encode(), "Größe"),
        (b"Re: =?utf-8?q?a_b?= =?iso-8859-1?q?=E6?= C:\\users", "Re: a bæ C:\\users"),
        ("Reçu déjà".encode("cp1252"), "Reçu déjà"),
        ("voilà".encode(), "voilà"),
    ],
)
def test_a_header_is_decoded_whatever_its_label(header, expected):
    assert message.parse(b"Subject: " + header + b"\r\n\r\n").subject == expected


@pytest.mark.parametrize(
    "origin",
    [
        '"Doe, J" <j@example.com>',
        "Doe, J <j@example.com>",
        "boss@example.org <j@example.com>",
        "j@example.com (J)",
        "<j@example.com",
    ],
)
def test_the_sender_is_the_address(origin):
    assert message.parse(f"From: {origin}\r\nTo: ;;<\r\n\r\n".encode()).sender == "j@example.com"


def test_an_encoded_file_name_is_decoded_and_a_forwarded_mail_is_named():
    name = word("Счёт 1/2.pdf", "utf-8", "utf-8")
    assert message.parse(f'Content-Type: application/pdf; name="{name}"\r\n\r\nx'.encode()).attachments == [
        ("Счёт 1/2.pdf", b"x")
    ]
    assert message.parse((CASES / "30-forwarded-message.eml").read_bytes()).attachments[0][0] == "attachment-1.eml"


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
def test_all_filters_must_hold_on_decoded_text(filters, expected):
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
def test_a_file_is_found_behind_odd_headers(headers, name):
    content = f"{headers}\r\nContent-Transfer-Encoding: base64\r\n\r\nYQ==\r\nYmM*=\r\n".encode()
    assert message.parse(content).attachments == [(name, b"abc")]


def test_the_charset_may_be_known_only_from_the_body():
    html = "Content-Type: text/html\r\n\r\n<meta charset=windows-1251><body>Счёт"
    plain = "Subject: Счёт\r\nContent-Type: text/plain; charset=windows-1251\r\n\r\n"
    assert message.parse(html.encode("cp1251")).body == message.parse(plain.encode("cp1251")).subject == "Счёт"
