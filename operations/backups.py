"""A backup is a zip file of the database, which holds all files too, a manifest and, if asked, the keys."""

import json
import tempfile
import zipfile
import zlib
from pathlib import Path

from cryptography.fernet import InvalidToken
from django.core.exceptions import ValidationError
from django.db import connection
from django.utils import timezone

from operations import snapshots
from orchestrator import environment
from orchestrator.embedded.setup import prepare_database
from orchestrator.vault import keys
from robots.models import Hold
from worker.version import VERSION

MANIFEST, DATABASE = "manifest.json", "database"


def write(target: Path, *, with_keys: bool) -> None:
    if target.exists():
        raise ValidationError("It exists already. Choose a new name.")
    if not target.parent.is_dir():
        raise ValidationError("Its folder does not exist.")
    manifest = {
        "version": VERSION,
        "database": connection.vendor,
        "taken_at": timezone.now().isoformat(" ", "seconds"),
        "key_check": keys.vault().encrypt(b"").decode(),
    }
    # Beside the target, so that it gets its name only once it is whole.
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        snapshots.take(database := Path(folder) / DATABASE)
        (draft := Path(folder) / "draft").touch(0o600)
        with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr(MANIFEST, json.dumps(manifest, indent=2))
            archive.write(database, DATABASE)
            if with_keys:
                archive.writestr(keys.VAULT_FILE, "\n".join(keys.vault_keys()))
                archive.writestr(keys.SIGNING_FILE, keys.signing_key())
        draft.replace(target)


def restore(source: Path) -> Hold:
    with tempfile.TemporaryDirectory(dir=keys.private_home()) as folder:
        if connection.introspection.table_names():
            raise ValidationError("This server's database is not empty. Restore into a new home or a new database.")
        try:
            with zipfile.ZipFile(source) as archive:
                manifest = json.loads(archive.read(MANIFEST))
                database = Path(archive.extract(DATABASE, folder))
                names = {keys.VAULT_FILE, keys.SIGNING_FILE} & set(archive.namelist())
                key_files = {name: archive.read(name).decode() for name in names}
        except (zipfile.BadZipFile, zlib.error, KeyError, ValueError):
            raise ValidationError("It is not a whole backup, as `orchestrator backup` writes it.") from None
        if manifest["database"] != connection.vendor:
            raise ValidationError(
                f"It is a backup of {manifest['database']}, and this server uses {connection.vendor}."
            )
        _install_keys(key_files, manifest["key_check"])
        snapshots.load(database)
    prepare_database()
    reason = f"Restored from the backup of {manifest['taken_at']}. Check what was done since, then end this"
    return Hold.objects.create(name=reason, is_whole_server=True, is_trusted=True)


def _install_keys(key_files: dict[str, str], key_check: str) -> None:
    home = keys.private_home()
    for name, content in key_files.items():
        if not (home / name).exists():
            keys.write_key_file(name, content)
    try:
        if not environment.variable("VAULT_KEYS") and not (home / keys.VAULT_FILE).exists():
            raise InvalidToken
        keys.vault().decrypt(key_check)
    except InvalidToken:
        raise ValidationError(
            f"This server lacks the key to its secrets. Put the old server's {keys.VAULT_FILE} in {home}, "
            "or its keys in ORCHESTRATOR_VAULT_KEYS."
        ) from None
