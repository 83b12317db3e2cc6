"""The server's keys: from the environment, or else from files in the home, made on first use."""

import os
import secrets
from collections.abc import Callable
from functools import cache
from pathlib import Path

from cryptography.fernet import Fernet, MultiFernet
from django.core.exceptions import ImproperlyConfigured
from filelock import FileLock

from orchestrator import environment

SIGNING_FILE, VAULT_FILE = "secret.key", "vault.key"


def private_home() -> Path:
    home = environment.home()
    try:
        home.mkdir(parents=True, exist_ok=True)
        home.chmod(0o700)
    except OSError as error:
        raise ImproperlyConfigured(f"ORCHESTRATOR_HOME: cannot use {home}: {error.strerror}.") from None
    return home


def write_key_file(name: str, content: str) -> None:
    draft = private_home() / f"{name}.new"
    draft.touch(0o600)
    with draft.open("w") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())  # The secrets that are stored with it next will outlast a power cut.
    draft.replace(draft.with_name(name))


def _stored(name: str, make: Callable[[], str]) -> str:
    path = private_home() / name
    with FileLock(path.with_name("keys.lock")):
        if not path.exists():
            write_key_file(name, make())
    return path.read_text().strip()


@cache
def signing_key() -> str:
    return environment.variable("SECRET_KEY") or _stored(SIGNING_FILE, lambda: secrets.token_urlsafe(50))


def vault_keys() -> list[str]:
    """Newest first. Apart from the signing key, so that changing that one loses no secret."""
    text = environment.variable("VAULT_KEYS") or _stored(VAULT_FILE, lambda: Fernet.generate_key().decode())
    return text.replace(",", " ").split()


@cache
def vault() -> MultiFernet:
    try:
        return MultiFernet([Fernet(key) for key in vault_keys()])
    except ValueError:
        raise ImproperlyConfigured(
            "ORCHESTRATOR_VAULT_KEYS or vault.key: each key must be 32 bytes in URL-safe base64."
        ) from None
