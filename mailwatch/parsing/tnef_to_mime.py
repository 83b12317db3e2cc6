"""A program that reads a winmail.dat (TNEF) from stdin, and writes its text and files to stdout as MIME.

`containers.open_tnef` runs it. It imports nothing of the product, so that it starts quickly.
"""

import logging
import mimetypes
import sys
from email.message import EmailMessage

from compressed_rtf.compressed_rtf import decompress
from striprtf.striprtf import rtf_to_text
from tnefparse import properties
from tnefparse.mapi import IMESSAGE_SIG, decode_mapi
from tnefparse.tnef import TNEF, TNEFObject

MAX_MEMORY = 2**30
HEADER_LENGTH = 6
# An attribute has 9 bytes before its data, and a checksum of 2 bytes after it.
ATTRIBUTE_OVERHEAD = 11
DEFAULT_CODEPAGE = "cp1252"


def convert(content: bytes) -> EmailMessage:
    tnef = TNEF(content)
    _check_is_complete(tnef, content)
    codepage = tnef.codepage or DEFAULT_CODEPAGE
    mail = EmailMessage()
    mail.make_mixed()
    _add_text(mail, tnef, codepage)
    attachments: list[dict[int, TNEFObject]] = []
    for attribute in tnef.objects:
        if attribute.name == TNEF.ATTATTACHRENDDATA:  # This one begins each attachment.
            attachments.append({})
        if attribute.level == TNEF.LVL_ATTACHMENT:
            attachments[-1][attribute.name] = attribute
    for attributes in attachments:
        _add_file(mail, attributes, codepage)
    return mail


def _check_is_complete(tnef: TNEF, content: bytes) -> None:
    """tnefparse would return the first part of a file that is cut off, without an error."""
    offset = HEADER_LENGTH
    for attribute in tnef.objects:
        length = int.from_bytes(content[offset + 5 : offset + 9], "little") + ATTRIBUTE_OVERHEAD
        is_attribute = attribute.level in (TNEF.LVL_MESSAGE, TNEF.LVL_ATTACHMENT)  # Some files end in padding.
        if is_attribute and length > attribute.length:
            raise ValueError("it is cut off")
        offset += attribute.length


def _add_text(mail: EmailMessage, tnef: TNEF, codepage: str) -> None:
    text = tnef.htmlbody or tnef.body or _read_rtf(tnef, codepage) or ""
    if isinstance(text, bytes):
        text = text.decode(codepage, "replace")
    # RTF writes an emoji as two surrogates, which this joins.
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").rstrip("\0")
    subtype = "html" if tnef.htmlbody else "plain"
    mail.add_attachment(text, subtype=subtype, disposition="inline", cte="base64")


def _read_rtf(tnef: TNEF, codepage: str) -> str:
    for attribute in tnef.objects:
        if attribute.name == TNEF.ATTMAPIPROPS:
            compressed = _read_binary_property(attribute, properties.MAPI_RTF_COMPRESSED, codepage)
            if compressed:
                return str(rtf_to_text(decompress(compressed).decode("latin-1"), errors="replace"))
    return ""


def _add_file(mail: EmailMessage, attributes: dict[int, TNEFObject], codepage: str) -> None:
    content = b""
    name = ""
    content_id = None
    if TNEF.ATTATTACHDATA in attributes:
        if not attributes[TNEF.ATTATTACHDATA].good_checksum:
            raise ValueError("a file in it has a wrong checksum")
        content = attributes[TNEF.ATTATTACHDATA].data
    if TNEF.ATTATTACHTITLE in attributes:
        name = attributes[TNEF.ATTATTACHTITLE].data.decode(codepage, "replace")
    if TNEF.ATTATTACHMENT in attributes:
        attribute = attributes[TNEF.ATTATTACHMENT]
        texts = {each.name: each.data for each in decode_mapi(attribute.data, codepage) if isinstance(each.data, str)}
        name = texts.get(properties.MAPI_ATTACH_LONG_FILENAME) or texts.get(properties.MAPI_ATTACH_FILENAME) or name
        content_id = texts.get(properties.MAPI_ATTACH_CONTENT_ID)
        content = _read_binary_property(attribute, properties.MAPI_ATTACH_DATA_OBJ, codepage) or content

    if content.startswith(IMESSAGE_SIG):  # It is a forwarded mail.
        mail.attach(convert(content.removeprefix(IMESSAGE_SIG)))
        return
    name = _one_line(name)
    guessed_type = mimetypes.guess_type(name)[0] or ""
    # Only an image needs its true type, by which a logo in the HTML is told from an attachment.
    content_type = guessed_type if guessed_type.startswith("image/") else "application/octet-stream"
    maintype, subtype = content_type.split("/")
    cid = f"<{_one_line(content_id)}>" if content_id else None
    mail.add_attachment(content, maintype, subtype, filename=name or None, cid=cid)


def _read_binary_property(attribute: TNEFObject, name: int, codepage: str) -> bytes:
    """tnefparse strips all zero bytes from the end, which damages a zip or xlsx file. The stored length is exact."""
    for each in decode_mapi(attribute.data, codepage):
        if each.name == name and each.raw_data:
            padded = bytes(each.raw_data[0])
            start = attribute.data.index(padded)
            return padded[: int.from_bytes(attribute.data[start - 4 : start], "little")]
    return b""


def _one_line(text: str) -> str:
    return " ".join(text.replace("\0", "").splitlines())


if __name__ == "__main__":
    logging.disable()  # tnefparse can log without end, and the caller keeps stderr in memory.
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY, MAX_MEMORY))
    sys.stdout.buffer.write(convert(sys.stdin.buffer.read()).as_bytes())
