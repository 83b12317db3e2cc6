"""Reads the server's keys from the environment, or from files that it creates on first use."""

import os
import secrets
from collections.abc import Callable
from functools import cache
from pathlib import Path

from cryptography.fernet import Fernet, MultiFernet
from django.core.exceptions import ImproperlyConfigured
from filelock import FileLock

from orchestrator import environment

SIGNING_FILE = "secret.key"
VAULT_FILE = "vault.key"


def private_home() -> Path:
    """Returns the server's home directory, after making sure that only its owner can read it."""
    home = environment.home()
    try:
        home.mkdir(parents=True, exist_ok=True)
        home.chmod(0o700)
    except OSError as error:
        raise ImproperlyConfigured(f"ORCHESTRATOR_HOME: cannot use {home}: {error.strerror}.") from None
    return home


def write_key_file(name: str, content: str) -> None:
    """Writes a temporary file and renames it, so that nobody reads a half-written key."""
    temporary = private_home() / f"{name}.new"
    temporary.touch(0o600)
    with temporary.open("w") as file:
        file.write(content)
        file.flush()
        # Otherwise a power cut could lose the key and leave the secrets that it has encrypted.
        os.fsync(file.fileno())
    temporary.replace(temporary.with_name(name))


def _read_or_create_key_file(name: str, generate_key: Callable[[], str]) -> str:
    path = private_home() / name
    # Several services start at the same time, and all must get the same key.
    with FileLock(path.with_name("keys.lock")):
        if not path.exists():
            write_key_file(name, generate_key())
    return path.read_text().strip()


@cache
def signing_key() -> str:
    """Returns Django's SECRET_KEY."""
    key = environment.read("SECRET_KEY")
    return key or _read_or_create_key_file(SIGNING_FILE, lambda: secrets.token_urlsafe(50))


def vault_keys() -> list[str]:
    """Returns the encryption keys, newest first.

    They are separate from the signing key, so that changing the signing key loses no secret.
    """
    text = environment.read("VAULT_KEYS")
    if not text:
        text = _read_or_create_key_file(VAULT_FILE, lambda: Fernet.generate_key().decode())
    return text.replace(",", " ").split()


@cache
def vault() -> MultiFernet:
    try:
        return MultiFernet([Fernet(key) for key in vault_keys()])
    except ValueError:
        raise ImproperlyConfigured(
            "ORCHESTRATOR_VAULT_KEYS or vault.key: each key must be 32 bytes in URL-safe base64."
        ) from None
