"""Helps tests to wait for other processes, and to find ports for them."""

import socket
import time


def wait_for(condition, timeout=45, every=0.05):
    """Calls `condition` until it returns a true value, and returns that value."""
    deadline = time.monotonic() + timeout
    while True:
        value = condition()
        if value:
            return value
        if time.monotonic() > deadline:
            raise TimeoutError(f"Still not true after {timeout} s: {condition}")
        time.sleep(every)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
