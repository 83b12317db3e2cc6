"""Runs a program so that it can be killed together with every process that it has started.

The whole tree is killed on request, when the program itself ends, and when the robot dies.
"""

import sys

if sys.platform == "win32":
    from worker.process_tree.windows import ProcessTree, warm_up
else:
    from worker.process_tree.posix import ProcessTree, warm_up

__all__ = ["ProcessTree", "warm_up"]
