"""Reads a request's body as JSON, a form, text or files."""

import binascii
import io
import mimetypes
import quopri
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from email.utils import collapse_rfc2231_value
from pathlib import PureWindowsPath
from typing import NamedTuple
from urllib.parse import parse_qsl

import multipart
from django.core.exceptions import ValidationError

from orchestrator.config.documents import check_data
from orchestrator.config.json import parse_json
from orchestrator.text.json_value import JsonValue
from orchestrator.text.strings import make_storable
from triggers.webhook.decoding import Refusal, TooLarge, choose_codec, decode_text, decompress

FORM_TYPE = "application/x-www-form-urlencoded"
MULTIPART_FORM_TYPE = "multipart/form-data"
MAX_PARTS = 1000
# These types are files even if their bytes happen to be valid text.
FILE_TYPES = re.compile(r"application/pdf|(image|audio|video)/.*")
# These types are never files, so bytes that are not text are an error of the sender.
TEXT_TYPES = re.compile(rf"|(text|multipart)/.*|.*[/+](json|xml)|{FORM_TYPE}")
# `curl -d` declares everything as a form. So a body is one only if each part between the & signs matches this.
FORM_PAIR = re.compile(r'[^\s=<>{}"]+(=[^\r\n]*)?|')


class File(NamedTuple):
    name: str
    content: bytes
    field_name: str = ""


@dataclass
class Body:
    value: JsonValue
    files: list[File] = field(default_factory=list)
    is_form: bool = False


class Part(NamedTuple):
    """The whole body, or one part of a multipart form, with what its headers declare."""

    content: bytes
    media_type: str
    charset: str
    file_name: str


def read_body(content: bytes, headers: Mapping[str, str]) -> Body:
    """Raises Refusal if the body cannot be stored unharmed."""
    content = decompress(content, headers.get("Content-Encoding", ""))
    media_type, options = multipart.parse_options_header(headers.get("Content-Type", ""))
    file_name = _find_file_name(_decode_header(headers.get("Content-Disposition", "")))
    # `curl --data-binary @invoice.pdf` declares a form.
    if content.startswith(b"%PDF-"):
        media_type = "application/pdf"
    part = Part(content, media_type, options.get("charset", ""), file_name)

    with suppress(ValueError):
        return Body(_parse_json_part(part), _as_files(part) if file_name else [])
    if media_type == MULTIPART_FORM_TYPE:
        return _read_multipart_form(part, options.get("boundary", ""))
    text = _decode_unless_file(part, "The body")
    if text is None:
        return Body({}, _as_files(part))
    if file_name:
        return Body(text, _as_files(part))
    if media_type == FORM_TYPE and _looks_like_form(text):
        return Body(_read_form(text, part.charset), is_form=True)
    return Body(text)


def parse_json_or_keep(text: str) -> JsonValue:
    try:
        return _parse_json(text)
    except ValueError:
        return text


def _parse_json_part(part: Part) -> JsonValue:
    if part.charset:
        with suppress(Refusal, ValueError):
            return _parse_json(decode_text(part.content, part.charset, "The body"))
    # The parser itself tells UTF-8, UTF-16 and UTF-32 apart. JSON that is valid so was declared wrongly, or not at all.
    return _parse_json(part.content)


def _parse_json(content: bytes | str) -> JsonValue:
    """Raises ValueError if the content is not JSON, or is nested too deeply to be stored as JSON."""
    try:
        value: JsonValue = parse_json(content)
        storable = make_storable(value)
        check_data(storable)
    except (RecursionError, ValidationError) as error:
        raise ValueError from error
    if storable != value:
        raise Refusal("The JSON has a NUL character or half of a surrogate pair, which cannot be stored.")
    return value


def _decode_unless_file(part: Part, subject: str) -> str | None:
    if FILE_TYPES.fullmatch(part.media_type):
        return None
    try:
        return decode_text(part.content, part.charset, subject)
    except Refusal:
        if TEXT_TYPES.fullmatch(part.media_type) and not part.file_name:
            raise
        return None


def _as_files(part: Part, field_name: str = "") -> list[File]:
    default_name = (field_name or "body") + (mimetypes.guess_extension(part.media_type) or "")
    return [File(part.file_name or default_name, part.content, field_name)]


# Forms.


def _looks_like_form(text: str) -> bool:
    return "=" in text and all(FORM_PAIR.fullmatch(pair) for pair in text.rstrip("\r\n").split("&"))


def _read_form(text: str, charset: str) -> JsonValue:
    codec = choose_codec(charset or "utf-8")
    try:
        pairs = parse_qsl(text.rstrip("\r\n"), keep_blank_values=True, encoding=codec, errors="strict")
    except UnicodeError:
        raise Refusal(f"A field of the form is not {codec} text. Declare its charset in Content-Type.") from None
    return _collect_fields(list(pairs))


def _read_multipart_form(form: Part, boundary: str) -> Body:
    pairs: list[tuple[str, JsonValue]] = []
    files = []
    for name, part in _split_parts(form, boundary):
        text = None
        if not part.file_name:
            text = _decode_unless_file(part, f"The field {name!r}")
        if text is None:
            files += _as_files(part, name)
        elif part.media_type.endswith("json"):
            pairs.append((name, parse_json_or_keep(text)))
        else:
            pairs.append((name, text))
    return Body(_collect_fields(pairs), files, is_form=True)


def _split_parts(form: Part, boundary: str) -> Iterator[tuple[str, Part]]:
    """Django's own parser would replace the bytes that it cannot decode, and accept a form that is cut off."""
    try:
        parser = multipart.PushMultipartParser(
            boundary, max_segment_count=MAX_PARTS, header_charset=form.charset or "utf-8"
        )
        content = bytearray()
        for event in parser.parse_blocking(io.BytesIO(form.content).read):
            if isinstance(event, multipart.MultipartSegment):
                segment = event
                content.clear()
            elif event:
                content += event
            else:
                decoded = _undo_transfer_encoding(bytes(content), segment.header("Content-Transfer-Encoding", ""))
                file_name = _find_file_name(segment.header("Content-Disposition", ""))
                part = Part(decoded, segment.content_type or "", segment.charset or form.charset, file_name)
                yield segment.name or "", part
    except multipart.ParserLimitReached as error:
        raise TooLarge(f"The form has more than {MAX_PARTS:,} parts, or too many headers: {error}.") from None
    except (multipart.MultipartError, binascii.Error) as error:
        raise Refusal(f"The multipart form cannot be read: {error}.") from None


def _undo_transfer_encoding(content: bytes, encoding: str) -> bytes:
    encoding = encoding.strip().lower()
    if encoding == "base64":
        return binascii.a2b_base64(b"".join(content.split()), strict_mode=True)
    if encoding == "quoted-printable":
        return quopri.decodestring(content)
    if encoding not in ("", "7bit", "8bit", "binary"):
        raise Refusal(f"The Content-Transfer-Encoding {encoding!r} is not supported.")
    return content


def _collect_fields(pairs: list[tuple[str, JsonValue]]) -> JsonValue:
    """A name that is sent more than once gets the list of its values."""
    values_by_name: dict[str, list[JsonValue]] = {}
    for name, value in pairs:
        values_by_name.setdefault(name, []).append(value)
    fields: JsonValue = {name: values[0] if len(values) == 1 else values for name, values in values_by_name.items()}
    if make_storable(fields) != fields:
        raise Refusal("A field of the form has a NUL character, which cannot be stored as text.")
    return fields


# File names.


def _decode_header(value: str) -> str:
    """A web server reads every header as Latin-1, but most senders write a file's name in UTF-8."""
    try:
        return value.encode("latin-1").decode()
    except UnicodeError:
        return value


def _find_file_name(disposition: str) -> str:
    """Returns the name in a Content-Disposition, without its directory. Empty if there is none."""
    name = multipart.parse_content_disposition(disposition)[2] or ""
    # The library does not read `filename*`, in which .NET and others send a name that is not ASCII.
    message = Message()
    message["Content-Disposition"] = disposition
    try:
        for key, value in message.get_params([], "Content-Disposition"):
            if key == "filename" and isinstance(value, tuple):
                name = collapse_rfc2231_value(value, errors="strict")
    except (TypeError, ValueError):
        raise Refusal(f"The file name in {disposition!r} cannot be read. Write it in UTF-8.") from None
    return PureWindowsPath(name).name
