"""Downloads a published package into the robot's cache, and unpacks it for each job."""

import hashlib
import stat
import zipfile
import zlib
from pathlib import Path

from worker.errors import CannotStart
from worker.protocol.jobs import PackageSpec, RemoteFile
from worker.workspace import Workspace


def unpack(workspace: Workspace, package: PackageSpec) -> str:
    """Unpacks the package into the working directory, and returns its version."""
    label = f"Package {package['name']} {package['version']}"
    sha256 = package["sha256"]
    archive = workspace.robot_directory.cache / "packages" / f"{sha256}.zip"
    # The hash is checked before each use, because the cached file may have been changed.
    if not _matches_hash(archive, sha256):
        downloaded = workspace.download(RemoteFile(name=label, blob=package["blob"], sha256=sha256))
        archive.parent.mkdir(parents=True, exist_ok=True)
        downloaded.replace(archive)
    try:
        _extract(archive, workspace.working_directory)
    except (zipfile.BadZipFile, zlib.error) as error:
        raise CannotStart(f"{label} is corrupt: {error}.") from error
    return package["version"]


def _matches_hash(archive: Path, sha256: str) -> bool:
    if not archive.exists():
        return False
    with archive.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == sha256


def _extract(archive: Path, directory: Path) -> None:
    with zipfile.ZipFile(archive) as zip_file:
        for member in zip_file.infolist():
            path = Path(zip_file.extract(member, directory))
            # zipfile does not restore the permission to execute.
            unix_mode = member.external_attr >> 16
            if unix_mode & stat.S_IXUSR:
                path.chmod(stat.S_IRWXU)
