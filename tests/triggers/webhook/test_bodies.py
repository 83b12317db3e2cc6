"""What a script gets for each type, charset and encoding of a webhook's body."""

import gzip
import zlib

import httpx
import pytest

from orchestrator.db.blobs import Blob
from tests.support.world import events, outcomes

FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data; boundary=b"
PDF = b"%PDF-1.7\r\n\xff\x00\r"
LATIN_XML = '<?xml version="1.0" encoding="ISO-8859-1"?><a>å</a>'


@pytest.fixture
def post(given, client):
    given("webhook: {secret: s3cret}")

    def post(body, content_type, **headers):
        headers["Authorization"] = "Bearer s3cret"
        return client.generic("POST", "/hooks/t", body, content_type, headers=headers)

    return post


def form_of(*parts):
    return b"".join(b"--b\r\nContent-Disposition: form-data; " + part + b"\r\n" for part in parts) + b"--b--\r\n"


def files_of(event):
    return [(file.name, b"".join(file.blob.chunks())) for file in event.files.order_by("pk")]


@pytest.mark.parametrize(
    ("body", "content_type", "expected"),
    [
        ('{"a": "å"}'.encode("latin-1"), "application/json; charset=ISO-8859-1", {"a": "å"}),
        ("5 €".encode("cp1252"), 'text/plain; Charset="windows-1252"', "5 €"),
        ("å".encode(), "text/plain; charset=us-ascii", "å"),
        ("å".encode("utf-16"), "text/plain", "å"),
        ('{"a": "å"}'.encode("utf-8-sig"), "application/json; charset=utf-8", {"a": "å"}),
        (LATIN_XML.encode("latin-1"), "application/xml", LATIN_XML),
        (b'{"a": "b=c&d+e"}', FORM, {"a": "b=c&d+e"}),
        (b'{"a": 1}', "application/octet-stream", {"a": 1}),
        (b'{"a": 1}', "application/octet-stream; charset=binary", {"a": 1}),
        ('{"a": "å"}'.encode(), "application/json; charset=utf8mb4", {"a": "å"}),
        (b'{"a": 1}', "application/json; charset=utf-16", {"a": 1}),
        (b"a=%C3%A5+b&n=1&n=2&empty=", FORM, {"a": "å b", "n": ["1", "2"], "empty": ""}),
        (b"a=%E5", f"{FORM}; charset=latin-1", {"a": "å"}),
        (b"1+1 is 100%25", FORM, "1+1 is 100%25"),
        (b'<a b="c+d"/>', FORM, '<a b="c+d"/>'),
        (b"a=b", "text/plain", "a=b"),
        (b"text", "application/octet-stream", "text"),
        (b'{"a": NaN}', "application/json", '{"a": NaN}'),
        (b"", FORM, ""),
        (form_of(b'name="a"\r\nContent-Type: text/plain; charset=latin-1\r\n\r\n\xe5'), MULTIPART, {"a": "å"}),
        (form_of(b'name="a"\r\nContent-Type: application/json\r\n\r\n{"b": 1}'), MULTIPART, {"a": {"b": 1}}),
        (form_of(b'name="a"\r\nContent-Transfer-Encoding: base64\r\n\r\nw6U='), MULTIPART, {"a": "å"}),
    ],
)
def test_the_declared_type_and_charset_are_honoured(post, body, content_type, expected):
    assert post(body, content_type).status_code == 202
    [event] = events()
    assert (event.data, files_of(event)) == ({"body": expected}, [])


@pytest.mark.parametrize(
    ("body", "encoding"),
    [
        (gzip.compress(b"[1,") + gzip.compress(b"2]"), "GZIP"),
        (zlib.compress(b"[1,2]"), "deflate"),
        (zlib.compress(b"[1,2]", wbits=-15), "deflate"),
        (gzip.compress(zlib.compress(b"[1,2]")), "deflate, gzip"),
        (b"[1,2]", "identity"),
    ],
    ids=["gzip", "zlib", "raw deflate", "twice", "none"],
)
def test_a_compressed_body_is_unpacked(post, body, encoding):
    post(body, "application/json", content_encoding=encoding)
    assert events()[0].data == {"body": [1, 2]}


@pytest.mark.parametrize(
    ("body", "content_type", "encoding", "status", "cause"),
    [
        (b"\xe5", "text/plain", "", 415, "not utf-8 text"),
        (b'"\xe5"', "application/json; charset=utf-8", "", 415, "not utf-8 text"),
        (b"a", "text/plain; charset=klingon", "", 415, "'klingon' is not known"),
        (b"a", "text/plain; charset=hex", "", 415, "not hex text"),
        (b"a\x00", "text/plain", "", 415, "NUL"),
        (b'"\\u0000"', "application/json", "", 415, "NUL"),
        (b'"\\ud83d"', "application/json", "", 415, "surrogate"),
        (b"a=%E5", FORM, "", 415, "not utf-8 text"),
        (b"a=%00", FORM, "", 415, "NUL"),
        (form_of(b'name="a"\r\n\r\n\xe5'), MULTIPART, "", 415, "The field 'a'"),
        (form_of(b'name="a"; filename="a"\r\n\r\nabcdef')[:-12], MULTIPART, "", 415, "Unexpected end"),
        (form_of(b"name=a; filename*=utf-8''%E5\r\n\r\na"), MULTIPART, "", 415, "The file name"),
        (b"a", "multipart/form-data", "", 415, "boundary"),
        (form_of(*[b'name="a"\r\n\r\n'] * 1001), MULTIPART, "", 413, "1,000 parts"),
        (b"{}", "application/json", "br", 415, "'br' is not supported"),
        (gzip.compress(b"{}")[:-4], "application/json", "gzip", 415, "not complete gzip"),
        (zlib.compress(b"{}")[:-2], "application/json", "deflate", 415, "not complete deflate"),
        (gzip.compress(b" " * (2**20 + 1)), "text/plain", "gzip", 413, "once it is unpacked"),
        (zlib.compress(b" " * 2**22), "text/plain", "deflate", 413, "once it is unpacked"),
    ],
    ids=lambda value: "body" if isinstance(value, bytes) else None,
)
def test_what_cannot_be_stored_unharmed_is_refused(post, body, content_type, encoding, status, cause):
    response = post(body, content_type, content_encoding=encoding)
    assert response.status_code == status
    assert cause in response.json()["detail"]
    assert not events()


@pytest.mark.parametrize(
    ("body", "content_type", "disposition", "name", "value"),
    [
        (PDF, "application/pdf", "", "body.pdf", {}),
        (b"%PDF-1.4 only ASCII", FORM, "", "body.pdf", {}),
        (b"PK\x03\x04\x00", "application/zip", "", "body.zip", {}),
        (PDF, "application/pdf", "attachment; filename*=UTF-8''bl%C3%A5.pdf", "blå.pdf", {}),
        (b"a;b", "text/csv", 'attachment; filename="../rows.csv"', "rows.csv", "a;b"),
        (b"\xe5", "text/csv", "attachment; filename=rows.csv", "rows.csv", {}),
    ],
)
def test_a_plain_file_becomes_the_file_of_the_event(post, body, content_type, disposition, name, value):
    post(body, content_type, content_disposition=disposition)
    [event] = events()
    assert (event.data, files_of(event)) == ({"body": value}, [(name, body)])


def test_a_multipart_form_gives_fields_for_conditions_and_files_that_are_stored_once(given, post):
    given("webhook: {where: total > 100}")
    uploads = [("invoice", ("blå.pdf", PDF)), ("mail", ("a.eml", b"A: b\n\nc\r\n")), ("mail", ("empty.txt", b""))]
    for total in ("99", "101", "101"):
        request = httpx.Request("POST", "http://localhost", data={"total": total}, files=uploads)
        assert post(request.read(), request.headers["Content-Type"], idempotency_key=total).status_code == 202
    assert outcomes() == ["skipped", "waiting"]
    assert [files_of(event) for event in events()] == [[file for _, file in uploads]] * 2
    assert events()[1].data == {"body": {"total": "101"}, "file_fields": ["invoice", "mail", "mail"]}
    assert Blob.objects.count() == 6
