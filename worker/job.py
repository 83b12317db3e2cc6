"""One claimed job, from its order to its result."""

import logging
import threading
import time
from contextlib import suppress

from worker import projects
from worker.client import Client
from worker.errors import CannotStart, Refused, Unreachable
from worker.protocol.jobs import JobSpec, Result
from worker.robot_directory import RobotFolder
from worker.runner import Interrupted, Runner
from worker.spool import Spool
from worker.uploader import Courier
from worker.workspace import Workspace

logger = logging.getLogger(__name__)


class Job:
    def __init__(self, order: JobSpec, spool: Spool, robot_folder: RobotFolder, client: Client) -> None:
        self.order, self.spool = order, spool
        self.runner = Runner(spool.log)
        self.workspace = Workspace(order, spool.folder, robot_folder, client, self.runner)
        self.courier = Courier(client, spool)

    def stop(self) -> None:
        """Only asks. A signal would kill a script that has no handler."""
        with suppress(OSError):  # It has just ended, or the disk is full. Each heartbeat asks again.
            self.workspace.stop_file.touch()

    def interrupt(self) -> None:
        self.runner.interrupt()

    def run(self) -> None:
        limits = [(self.order["stop_in"], self.stop), (self.order["interrupt_in"], self.interrupt)]
        timers = [threading.Timer(seconds, act) for seconds, act in limits if seconds is not None]
        for timer in timers:
            timer.start()
        self.courier.follow()
        result = self._outcome()
        for timer in timers:
            timer.cancel()
        result |= {
            "was_asked_to_stop": self.workspace.stop_file.exists(),
            # A script that ended well in the same instant has done its work.
            "was_interrupted": self.runner.interrupted.is_set() and result.get("exit_code") != 0,
            "ended_at": time.time(),
        }
        if cause := result.get("cannot_start"):  # The server takes no NUL and no half of a character.
            result["cannot_start"] = cause.replace("\0", "").encode(errors="replace").decode()
        self.spool.keep(result)
        logger.info("Job %s ended: %s", self.order["id"], result.get("cannot_start") or result.get("exit_code"))
        self.courier.deliver(result)

    def _outcome(self) -> Result:
        workspace = self.workspace
        try:
            workspace.prepare()
            command, version = projects.prepare(workspace)
        except Interrupted:
            return {}
        except Exception as error:
            if not isinstance(error, CannotStart | OSError | Refused | Unreachable):
                logger.exception("Job %s could not be prepared", self.order["id"])
            return {"cannot_start": str(error) or repr(error)}
        try:
            exit_code = self.runner.run(command, workspace.folder, workspace.environment)
        except Interrupted:
            return {"version": version}
        except CannotStart as error:
            return {"cannot_start": str(error), "version": version}
        except Exception:  # It may have run, so it must not count as never started.
            logger.exception("Job %s was lost track of", self.order["id"])
            return {"was_lost": True, "version": version}
        return {"exit_code": exit_code, "version": version}
