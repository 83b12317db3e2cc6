"""A backup is a zip file of the database, which holds all files too, a manifest and, if asked, the keys."""

import tempfile
import zipfile
import zlib
from pathlib import Path

from cryptography.fernet import InvalidToken
from django.core.exceptions import ValidationError
from django.db import connection, transaction
from django.db.migrations.loader import MigrationLoader
from django.utils import timezone
from pydantic import BaseModel

from operations import snapshots
from orchestrator import environment
from orchestrator.db import schema
from orchestrator.services.setup import check_vault_key, has_pending_migrations, prepare_database
from orchestrator.vault import keys
from robots.models import Status
from worker.protocol.version import VERSION

MANIFEST, DATABASE = "manifest.json", "database"


class Manifest(BaseModel):
    version: str
    database: str
    migrations: list[tuple[str, str]] = []
    taken_at: str
    key_check: str


def write(target: Path, *, with_keys: bool) -> None:
    if target.exists():
        raise ValidationError("It exists already. Choose a new name.")
    if not target.parent.is_dir():
        raise ValidationError("Its folder does not exist.")
    if not has_pending_migrations():  # The models cannot read an older database.
        check_vault_key()  # With a wrong key in its manifest, a restore would refuse the right one.
    manifest = Manifest(
        version=VERSION,
        database=connection.vendor,
        migrations=schema.applied(),
        taken_at=timezone.now().isoformat(" ", "seconds"),
        key_check=keys.vault().encrypt(b"").decode(),
    )
    # Beside the target, so that it gets its name only once it is whole.
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        snapshots.take(database := Path(folder) / DATABASE)
        (draft := Path(folder) / "draft").touch(0o600)
        with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr(MANIFEST, manifest.model_dump_json(indent=2))
            archive.write(database, DATABASE)
            if with_keys:
                archive.writestr(keys.VAULT_FILE, "\n".join(keys.vault_keys()))
                archive.writestr(keys.SIGNING_FILE, keys.signing_key())
        draft.replace(target)


def restore(source: Path) -> int:
    """Returns the id of the hold that the server starts under."""
    with tempfile.TemporaryDirectory(dir=keys.private_home()) as folder:
        if connection.introspection.table_names():
            raise ValidationError("This server's database is not empty. Restore into a new home or a new database.")
        try:
            with zipfile.ZipFile(source) as archive:
                manifest = Manifest.model_validate_json(archive.read(MANIFEST))
                database = Path(archive.extract(DATABASE, folder))
                names = {keys.VAULT_FILE, keys.SIGNING_FILE} & set(archive.namelist())
                key_files = {name: archive.read(name).decode() for name in names}
        except (zipfile.BadZipFile, zlib.error, KeyError, ValueError):
            raise ValidationError("It is not a whole backup, as `orchestrator backup` writes it.") from None
        if manifest.database != connection.vendor:
            raise ValidationError(f"It is a backup of {manifest.database}, and this server uses {connection.vendor}.")
        schema.refuse_newer(manifest.migrations)
        _install_keys(key_files, manifest.key_check)
        snapshots.load(database)
        hold = _hold(f"Restored from the backup of {manifest.taken_at}. Check what was done since, then end this")
    prepare_database()
    return hold


@transaction.atomic
def _hold(reason: str) -> int:
    """By the backup's own models, since a migration that is cut short must not leave a server that is free to run."""
    loader = MigrationLoader(connection)
    state = loader.project_state([key for key in loader.applied_migrations if key in loader.graph.nodes])
    # An offer is claimed without a look at the holds.
    state.apps.get_model("robots", "Job").objects.filter(status=Status.PENDING).update(offered_to=None, offered_at=None)
    # In format 0001 the model is named Hold.
    name = "maintenanceperiod" if ("robots", "maintenanceperiod") in state.models else "hold"
    holds = state.apps.get_model("robots", name).objects
    return int(holds.create(name=reason, is_whole_server=True, is_trusted=True).pk)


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
