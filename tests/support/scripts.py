"""Python scripts that the jobs of end-to-end tests run."""

import re

# This script runs until it is asked to stop.
RUNS_UNTIL_STOPPED = """
    import os, time
    print("ready")
    while not os.path.exists(os.environ["ORCHESTRATOR_STOP_FILE"]):
        time.sleep(0.05)
    print("leaving")
"""
# This script ignores signals, and leaves a grandchild in a session of its own.
HARD_TO_KILL = """
    import os, signal, time
    parent = os.getpid()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    if os.fork() == 0:
        os.setsid()
        if os.fork() == 0:
            print("pids", os.getpid(), parent, "ready")
            time.sleep(600)
        os._exit(0)
    time.sleep(600)
"""
# This script runs until a file exists. The job's arguments are the path of that file.
WAITS_FOR_FILE = """
    import os, time
    print("ready")
    while not os.path.exists(os.environ["ORCHESTRATOR_ARGUMENTS"]):
        time.sleep(0.05)
    print("released")
"""


def pids_in(log):
    """Returns the two process ids that HARD_TO_KILL has printed."""
    return re.search(r"pids (\d+) (\d+)", log).groups()
