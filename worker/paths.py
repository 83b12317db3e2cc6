"""File system helpers that work on both POSIX and Windows."""

import shutil
import stat
import sys
from contextlib import suppress
from pathlib import Path


def venv_python(venv: Path) -> Path:
    """Returns the path of the interpreter in a virtual environment."""
    if sys.platform == "win32":
        return venv / "Scripts/python.exe"
    return venv / "bin/python"


def remove_directory(directory: Path) -> None:
    """Removes the directory and its content, as far as that is possible."""
    shutil.rmtree(directory, ignore_errors=True)
    if not directory.exists():
        return
    # Scripts and git leave read-only files behind. Make them writable and try again.
    for path in directory.rglob("*"):
        with suppress(OSError):
            if not path.is_symlink():
                path.chmod(stat.S_IRWXU)
    shutil.rmtree(directory, ignore_errors=True)
