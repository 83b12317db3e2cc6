"""A script with all that it starts, which ends as one: on request, at its own end, and if the robot dies."""

import sys

if sys.platform == "win32":
    from worker.process_tree.windows import ProcessTree, warm_up
else:
    from worker.process_tree.posix import ProcessTree, warm_up

__all__ = ["ProcessTree", "warm_up"]
