"""The folder in which one robot keeps its identity, its spool and its caches."""

import secrets
import shutil
import sys
import venv
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock, Timeout
from uv import find_uv_bin

from worker.errors import Refused
from worker.paths import python_of, remove_tree

SDK_PACKAGE = "robot_orchestrator_sdk"


class RobotFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.jobs = path / "jobs"
        self.cache = path / "cache"
        self.sdk = path / "sdk"
        self.compat = path / "compat"
        self.plain_python = python_of(path / "python")
        self._lock = FileLock(path / "lock")

    def open(self) -> str:
        """Returns what tells the server that a restart is the same worker as before."""
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            self._lock.acquire(timeout=1)
        except Timeout:
            raise Refused("This token is in use by another worker on this machine.") from None
        self._lay_out_python()
        instance = self.path / "instance"
        if not instance.exists() or not instance.read_text():
            instance.write_text(secrets.token_hex(16))
        return instance.read_text()

    def _lay_out_python(self) -> None:
        # A copy, since its neighbours in site-packages must not come along on a job's PYTHONPATH.
        spec = find_spec(SDK_PACKAGE)
        assert spec and spec.origin
        remove_tree(self.sdk)
        shutil.copytree(Path(spec.origin).parent, self.sdk / SDK_PACKAGE)
        remove_tree(self.compat)
        shutil.copytree(Path(__file__).with_name("compat"), self.compat)
        # Scripts see the machine's packages, unless the robot itself is one of them.
        is_apart = sys.prefix != sys.base_prefix
        venv.create(self.path / "python", is_apart, clear=True, symlinks=sys.platform != "win32")
        if sys.platform != "win32":  # Many robots call uv, and this one is at hand.
            self.plain_python.with_name("uv").symlink_to(find_uv_bin())
