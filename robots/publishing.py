"""Turns a folder into an archive, and an archive into a version of a package."""

import hashlib
import io
import os
import re
import tomllib
import zipfile
import zlib
from fnmatch import fnmatch
from pathlib import Path, PureWindowsPath

from django.conf import settings
from django.core.exceptions import PermissionDenied, ValidationError

from orchestrator.access import audit
from orchestrator.access.caller import Caller
from orchestrator.access.models import Folder, Role
from orchestrator.config.fields import NameField
from orchestrator.config.models import DEFAULT_FOLDER_ID
from orchestrator.db.blobs import Blob
from orchestrator.db.locks import exclusive
from robots.models import Package, PackageVersion

# What tools leave behind, and where people keep secrets.
LEFT_OUT = (".git", ".venv", "venv", "__pycache__", "*.pyc", ".*_cache", "node_modules", ".env", ".env.*", ".DS_Store")
MAX_UNPACKED = 2**30
MAX_FILES = 50_000
NUMBER = re.compile(r"v?([0-9]+)")  # of a version: after 1.4 comes 2


def identity_of(folder: Path) -> tuple[str, str]:
    """The name and version in its pyproject.toml, or else the folder's name and no version."""
    path = folder / "pyproject.toml"
    try:
        project = tomllib.loads(path.read_text("utf-8-sig")).get("project", {}) if path.exists() else {}
    except ValueError as error:
        raise ValidationError(f"{path}: {error}.") from None
    return str(project.get("name", folder.resolve().name)), str(project.get("version", ""))


def archive_of(folder: Path) -> bytes:
    """The same files always give the same bytes, so publishing twice can be told from changing a version."""
    if not folder.is_dir():
        raise ValidationError(f"{folder} is not a folder.")
    content, unpacked = io.BytesIO(), 0
    with zipfile.ZipFile(content, "w") as archive:
        for parent, folders, files in os.walk(folder):
            folders[:], files = (
                sorted(n for n in names if not any(fnmatch(n, mask) for mask in LEFT_OUT)) for names in (folders, files)
            )
            for path in (Path(parent, name) for name in [*folders, *files]):
                if path.is_symlink() and (path.is_dir() or not path.resolve().is_relative_to(folder.resolve())):
                    raise ValidationError(f"{path} is a link to a folder or to a file outside. Put a copy there.")
                if path.is_file():
                    _check_size(unpacked := unpacked + path.stat().st_size, content.tell(), len(archive.filelist))
                    member = zipfile.ZipInfo(path.relative_to(folder).as_posix())
                    member.external_attr = (0o755 if path.stat().st_mode & 0o100 else 0o644) << 16
                    archive.writestr(member, path.read_bytes(), zipfile.ZIP_DEFLATED)
    return content.getvalue()


def _check_size(unpacked: int, packed: int, files: int) -> None:
    if unpacked > MAX_UNPACKED or packed > settings.MAX_FILE_SIZE or files > MAX_FILES:
        limits = (
            f"{settings.MAX_FILE_SIZE // 2**20} MB packed, {MAX_UNPACKED // 2**30} GB unpacked or {MAX_FILES:,} files"
        )
        raise ValidationError(f"The package is larger than {limits}.")


def _check_archive(content: bytes) -> None:
    _check_size(0, len(content), 0)  # First, since what is too large has been read only in part.
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            members = archive.infolist()
            _check_size(sum(member.file_size for member in members), len(content), len(members))
            damaged = archive.testzip()
    except (zipfile.BadZipFile, zlib.error, RuntimeError, ValueError, EOFError):
        raise ValidationError("This is not a ZIP archive that can be read.") from None
    if damaged or not members:
        raise ValidationError(f"{damaged} is damaged in the archive." if damaged else "The package has no files.")
    for member in members:
        if (path := PureWindowsPath(member.filename)).anchor or ".." in path.parts:
            raise ValidationError(f"{member.filename} would be unpacked outside the job's folder.")


def publish(caller: Caller, name: str, version: str, content: bytes, folder: Folder | None = None) -> PackageVersion:
    """With no version, it takes the next whole number."""
    _check_archive(content)
    sha256 = hashlib.sha256(content).hexdigest()
    with exclusive("publishing"):
        package = _package(caller, NameField().parse(name), folder)
        versions = package.versions.select_related("archive").order_by("-pk")
        if same := versions.filter(version=version).first() if version else versions.first():
            if same.archive.sha256 == sha256:
                return same
            if version:
                raise ValidationError(f"{same} is published and cannot change. Give a new version.", code="conflict")
        numbers = [
            int(found[1]) for text in versions.values_list("version", flat=True) if (found := NUMBER.match(text))
        ]
        published = PackageVersion(
            package=package,
            version=version or str(max(numbers, default=0) + 1),
            archive=Blob.store(content),
            published_by=caller.name,
            is_trusted=caller.is_administrator,
        )
        published.full_clean()
        published.save()
        audit.record(caller, "published", published)
        return published


def _package(caller: Caller, name: str, folder: Folder | None) -> Package:
    package = Package.objects.filter(name=name).first() or Package(
        name=name, folder_id=folder.pk if folder else DEFAULT_FOLDER_ID
    )
    if not caller.may(Role.EDITOR, package.folder_id):
        raise PermissionDenied("This package belongs in a folder that you cannot edit.")
    if folder and folder.pk != package.folder_id:
        raise ValidationError({"folder": f"The package {name!r} is in the folder {package.folder}."})
    package.full_clean()
    package.save()
    return package
