"""Creates .venv with the tested version of every package. It uses only the standard library."""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = BIN / ("python.exe" if os.name == "nt" else "python")


def prepare_venv(*extras):
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("Robot Orchestrator needs Python 3.11 or later.")
    # Container images often set this variable. Every process would then have to compile Django again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    requirements = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt"))
    # The stamp file records what was installed, so that an unchanged project is not installed again.
    stamp = VENV / "-".join(["installed", *extras])
    digest = hashlib.sha256(requirements + bytes(ROOT)).hexdigest()
    if stamp.exists() and stamp.read_text() == digest:
        return
    print(f"Setting up {VENV} ...", flush=True)
    constraints = ["-c", "constraints.txt"]
    if subprocess.run([sys.executable, "-c", "import ensurepip"], capture_output=True).returncode:
        sys.exit("This Python lacks the venv module. On Debian and Ubuntu: sudo apt-get install python3-venv")
    if not PYTHON.exists():
        venv.create(VENV, with_pip=True, clear=True, symlinks=os.name != "nt")
    target = f".[{','.join(extras)}]" if extras else "."
    for step in (
        ["pip", "install", "-q", *constraints, "uv"],
        ["uv", "pip", "install", "-q", "--python", PYTHON, *constraints, "-e", target],
    ):
        if subprocess.run([PYTHON, "-m", *step], cwd=ROOT).returncode:
            sys.exit("The installation failed. See the messages above.")
    stamp.write_text(digest)


def exec_command(*command):
    """Replaces this process, so that signals reach the command itself. On Windows it can only start a child."""
    if os.name != "nt":
        os.execv(command[0], command)
    try:
        sys.exit(subprocess.call(command))
    except KeyboardInterrupt:
        sys.exit(130)
