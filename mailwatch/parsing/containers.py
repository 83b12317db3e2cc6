"""Opens the parts that hold a mail's real text and files: Outlook's winmail.dat, and signed S/MIME."""

import subprocess
import sys
from pathlib import Path

TNEF_TYPES = {"application/ms-tnef", "application/vnd.ms-tnef"}
TNEF_NAMES = {"winmail.dat", "win.dat"}
TNEF_SCRIPT = Path(__file__).with_name("tnef_to_mime.py")
TNEF_TIMEOUT = 20  # seconds
SMIME_TYPES = {"application/pkcs7-mime", "application/x-pkcs7-mime"}
SMIME_NAMES = {"smime.p7m", "smime.p7z"}
# These are PGP/MIME and Microsoft's rights management.
ENCRYPTED_TYPES = {"multipart/encrypted", "application/x-microsoft-rpmsg-message"}
PGP_FIRST_LINE = "-----BEGIN PGP MESSAGE-----"


class ContainerError(ValueError):
    """A part cannot be opened. The message says why, for the user."""


class EncryptedError(ContainerError):
    def __init__(self) -> None:
        super().__init__("It is encrypted. Ask the sender to send it without encryption.")


def is_tnef(content_type: str, file_name: str) -> bool:
    return content_type in TNEF_TYPES or file_name.lower() in TNEF_NAMES


def is_smime(content_type: str, file_name: str, smime_type: str) -> bool:
    """A signed document such as invoice.xml.p7m has the same type, but is an attachment like any other."""
    if file_name.lower() in SMIME_NAMES:
        return True
    if content_type not in SMIME_TYPES or smime_type.lower() == "certs-only":
        return False
    return not file_name or (bool(smime_type) and file_name.count(".") < 2)


def open_tnef(content: bytes) -> bytes:
    """Returns the text and the files of a winmail.dat as MIME.

    tnefparse trusts the counts in the file, so a few wrong bytes make it run for hours or fill the
    memory. Anybody can send a mail, so it runs in a process of its own, which can be ended.
    """
    command = [sys.executable, "-P", str(TNEF_SCRIPT)]
    try:
        result = subprocess.run(command, input=content, capture_output=True, timeout=TNEF_TIMEOUT, check=True)
    except subprocess.TimeoutExpired:
        raise ContainerError(f"Its winmail.dat could not be opened in {TNEF_TIMEOUT} seconds.") from None
    except subprocess.CalledProcessError as error:
        cause = error.stderr.decode(errors="replace").strip().rpartition("\n")[2][:200]
        raise ContainerError(f"Its winmail.dat is damaged ({cause}). Ask the sender to send it again.") from None
    return result.stdout


def open_smime(content: bytes) -> bytes:
    """Returns the MIME that was signed. The signature is not verified."""
    from asn1crypto import cms  # Few mails need it, so it is not loaded with the poll service.

    try:
        container = cms.ContentInfo.load(content)
        kind = str(container["content_type"].native)
        signed = container["content"]["encap_content_info"]["content"].native if kind == "signed_data" else None
    except (ValueError, TypeError, KeyError):
        raise ContainerError("Its S/MIME part is damaged. Ask the sender to send it again.") from None
    if "enveloped" in kind or "encrypted" in kind:
        raise EncryptedError
    if not isinstance(signed, bytes):
        raise ContainerError(f"Its S/MIME part ({kind}) has no signed content.")
    return signed
