"""A published archive is kept on the robot, and checked against its hash before each use."""

import hashlib
import zipfile
import zlib
from pathlib import Path
from typing import Any

from worker.errors import CannotStart
from worker.protocol.jobs import RemoteFile
from worker.workspace import Workspace


def unpack(workspace: Workspace, package: dict[str, Any]) -> str:
    label = f"Package {package['name']} {package['version']}"
    archive = workspace.robot_folder.cache / "packages" / f"{package['sha256']}.zip"
    if not _is_whole(archive, package["sha256"]):
        fetched = workspace.fetch(RemoteFile(name=label, blob=package["blob"], sha256=package["sha256"]))
        archive.parent.mkdir(parents=True, exist_ok=True)
        fetched.replace(archive)
    try:
        with zipfile.ZipFile(archive) as contents:
            for member in contents.infolist():
                path = Path(contents.extract(member, workspace.folder))
                if member.external_attr >> 16 & 0o100:  # The library drops the right to execute.
                    path.chmod(0o700)
    except (zipfile.BadZipFile, zlib.error) as error:
        raise CannotStart(f"{label} is corrupt: {error}.") from error
    return str(package["version"])


def _is_whole(archive: Path, sha256: str) -> bool:
    if not archive.exists():
        return False
    with archive.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == sha256
