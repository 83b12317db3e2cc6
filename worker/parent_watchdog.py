"""How a process that `orchestrator up` started learns that it must end, even if `up` was killed."""

import os
import threading
from collections.abc import Callable

VARIABLE = "ORCHESTRATOR_LIFELINE"


def watch(on_cut: Callable[[], object]) -> None:
    """Calls `on_cut` once the supervisor's end of standard input closes. Unsupervised, does nothing."""

    def wait() -> None:
        while os.read(0, 1024):
            pass
        on_cut()

    if os.environ.pop(VARIABLE, None):
        threading.Thread(target=wait, name="lifeline", daemon=True).start()
