"""Scripts for jobs to run."""

import re

LOOKS_AT_STOP_FILE = """
    import os, time
    print("ready")
    while not os.path.exists(os.environ["ORCHESTRATOR_STOP_FILE"]):
        time.sleep(0.05)
    print("leaving")
"""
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
# Runs until the file that its arguments name exists.
WAITS_FOR_FILE = """
    import os, time
    print("ready")
    while not os.path.exists(os.environ["ORCHESTRATOR_ARGUMENTS"]):
        time.sleep(0.05)
    print("released")
"""


def pids_in(log):
    return re.search(r"pids (\d+) (\d+)", log).groups()
