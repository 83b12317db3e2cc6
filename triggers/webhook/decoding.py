"""Undoes a body's compression and charset. Nothing is guessed or replaced: what does not decode is refused."""

import codecs
import gzip
import io
import re
import zlib

MAX_BODY_SIZE = 2**20
MAX_ENCODINGS = 3
# Some senders put the charset in Content-Encoding, although they compress nothing.
NO_COMPRESSION = ("", "identity", "utf-8", "utf8")
# Python has codecs of these names, but they are not charsets.
NOT_CHARSETS = ("idna", "punycode", "unicode-escape", "raw-unicode-escape")
# The mark of UTF-32 begins with that of UTF-16, so it comes first.
BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
XML_DECLARATION = re.compile(rb"<\?xml\s[^>]{0,100}encoding\s*=\s*[\"']([\w.-]+)")


class Refusal(Exception):
    """The body cannot be stored unharmed. The message is for the sender."""

    status = 415


class TooLarge(Refusal):
    status = 413


def decompress(content: bytes, content_encoding: str) -> bytes:
    names = [name.strip() for name in content_encoding.lower().split(",")]
    encodings = [name for name in names if name not in NO_COMPRESSION]
    if len(encodings) > MAX_ENCODINGS:
        raise Refusal(f"The body is compressed more than {MAX_ENCODINGS} times.")
    # The header lists the encodings in the order in which they were applied.
    for encoding in reversed(encodings):
        try:
            content = _decompress_once(content, encoding)
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise Refusal(f"The body is not complete {encoding} data, although its Content-Encoding says so.") from None
        if len(content) > MAX_BODY_SIZE:
            raise TooLarge("The body is over 1 MB once it is unpacked.")
    return content


def _decompress_once(content: bytes, encoding: str) -> bytes:
    """Stops one byte after the size limit."""
    if encoding in ("gzip", "x-gzip"):
        with gzip.open(io.BytesIO(content)) as file:
            return file.read(MAX_BODY_SIZE + 1)
    if encoding != "deflate":
        raise Refusal(f"The Content-Encoding {encoding!r} is not supported. Use gzip, deflate or none.")
    try:
        return _inflate(content, zlib.MAX_WBITS)
    except zlib.error:
        # .NET and others leave out the zlib header.
        return _inflate(content, -zlib.MAX_WBITS)


def _inflate(content: bytes, window_bits: int) -> bytes:
    decompressor = zlib.decompressobj(window_bits)
    unpacked = decompressor.decompress(content, MAX_BODY_SIZE + 1)
    if len(unpacked) <= MAX_BODY_SIZE and (not decompressor.eof or decompressor.unused_data):
        raise EOFError
    return unpacked


def decode_text(content: bytes, declared_charset: str, subject: str) -> str:
    """`subject` names the content in a message, such as "The body"."""
    charset = _find_charset(content, declared_charset)
    try:
        text = content.decode(choose_codec(charset))
    except (UnicodeError, LookupError):
        raise Refusal(
            f"{subject} is not {charset} text. Declare its charset in Content-Type, or the type of a file."
        ) from None
    if "\0" in text:
        raise Refusal(f"{subject} has a NUL character, which cannot be stored as text. Send it as a file.")
    return text


def choose_codec(charset: str) -> str:
    try:
        codec = codecs.lookup(charset).name
    except (LookupError, ValueError):
        codec = ""
    if not codec or codec in NOT_CHARSETS:
        raise Refusal(f"The charset {charset!r} is not known. Use UTF-8.")
    # UTF-8 reads all ASCII in the same way, and is what senders often mean by it.
    return "utf-8" if codec == "ascii" else codec


def _find_charset(content: bytes, declared_charset: str) -> str:
    for mark, charset in BYTE_ORDER_MARKS.items():
        if content.startswith(mark):
            return charset
    if declared_charset:
        return declared_charset
    declaration = XML_DECLARATION.match(content)
    # A declaration that can be read as ASCII is not in UTF-16, although .NET often writes that it is.
    if declaration and not declaration[1].lower().startswith(b"utf"):
        return declaration[1].decode()
    return "utf-8"
