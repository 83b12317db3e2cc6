"""The robot that `orchestrator up` runs."""

import os
import re
import socket
from itertools import count
from pathlib import Path

from django.conf import settings
from filelock import BaseFileLock, FileLock, Timeout

from orchestrator.access.caller import Caller
from orchestrator.config.models import DEFAULT_FOLDER_ID
from orchestrator.db.locks import exclusive
from orchestrator.editing import saving
from orchestrator.services.supervisor import Service
from robots.models import Robot, RobotToken

DEFAULT_SLOTS = 2
TOKEN_LABEL = "made by orchestrator up"
# The server's own environment holds whatever secrets `apply` was to read from it.
PASSED_ON = re.compile(
    r"PATH|HOME|USER|LOGNAME|SHELL|LANG|LANGUAGE|LC_\w+|TZ|TERM|TMPDIR|TE?MP|DISPLAY|WAYLAND_DISPLAY|XAUTHORITY"
    r"|XDG_\w+|DBUS_SESSION_BUS_ADDRESS|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE|NO_PROXY|UV_(NATIVE_TLS|CACHE_DIR)"
    r"|SYSTEMROOT|SYSTEMDRIVE|WINDIR|COMSPEC|PATHEXT|USERNAME|USERPROFILE|USERDOMAIN|HOMEDRIVE|HOMEPATH|COMPUTERNAME"
    r"|(LOCAL)?APPDATA|PROGRAMDATA|PROGRAMFILES.*|PSMODULEPATH|NUMBER_OF_PROCESSORS|PROCESSOR_\w+",
    re.IGNORECASE,
)


class LocalRobot:
    def __init__(self, slots: int | None) -> None:
        self.home: Path = settings.HOME / "robot"
        with exclusive("local robot"):
            self.robot, self._lock = self._find()
            self._configure(slots)
            self.robot.tokens.filter(label=TOKEN_LABEL).delete()
            self._token = RobotToken.issue(robot=self.robot, label=TOKEN_LABEL)[1]
        self.ready_file = self.home / self.robot.uid.hex / "ready"
        self.ready_file.unlink(missing_ok=True)

    def _find(self) -> tuple[Robot, BaseFileLock]:
        """`local`, unless that is another server's."""
        host = f"local-{socket.gethostname()}"
        for number in count():
            name = ["local", host][number] if number < 2 else f"{host}-{number}"
            robot = Robot.objects.filter(name=name).first() or Robot(name=name, slots=DEFAULT_SLOTS)
            folder = self.home / robot.uid.hex
            is_unused = not robot.pk or not (robot.tokens.exists() or robot.shared_with.exists())
            if robot.folder_id == DEFAULT_FOLDER_ID and (folder.exists() or is_unused):
                folder.mkdir(parents=True, exist_ok=True)
                # Inheritable, since the supervisor that replaces this program must go on holding it.
                lock = FileLock(folder / "up.lock", on_acquired=lambda file: os.set_inheritable(file, True))
                try:
                    return robot, lock.acquire(timeout=0).lock
                except Timeout:
                    continue
        raise AssertionError

    def _configure(self, slots: int | None) -> None:
        edit = saving.Edit(self.robot, Caller.command_line())
        self.robot.is_local = True
        self.robot.slots = self.robot.slots if slots is None else slots
        edit.save(even_if_unchanged=True)  # `is_local` is no editable field, so it does not count as a change.

    def service(self, url: str) -> Service:
        environment = {name: value for name, value in os.environ.items() if PASSED_ON.fullmatch(name)}
        environment |= {"ORCHESTRATOR_ROBOT_TOKEN": self._token, "ORCHESTRATOR_ROBOT_READY_FILE": str(self.ready_file)}
        return Service("robot", ["worker.cli", "--url", url, "--home", str(self.home)], environment)
