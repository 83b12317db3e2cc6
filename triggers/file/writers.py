"""Asks the operating system whether a program has a file open for writing."""

import os
import signal
import sys
from pathlib import Path

import psutil

# These also refuse a lease whenever their server has not let the client cache the file.
NETWORK_FILE_SYSTEMS = {"cifs", "smb3", "nfs", "nfs4"}


def is_open_for_writing(os_path: str) -> bool:
    """Returns False if the system cannot tell."""
    if sys.platform == "win32":
        from triggers.file import windows

        return windows.is_open_for_writing(os_path)
    return _is_read_lease_refused(os_path) and _file_system_of(os_path) not in NETWORK_FILE_SYSTEMS


def _is_read_lease_refused(os_path: str) -> bool:
    """Linux refuses a read lease while any process has the file open for writing, also one in another container."""
    if sys.platform != "linux":
        return False
    import fcntl

    try:
        # Without O_NONBLOCK, this would wait if a file server has lent the file to a client for writing.
        descriptor = os.open(os_path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            # A writer that comes during the lease causes a signal. The default, SIGIO, would end this process.
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        finally:
            os.close(descriptor)
    except BlockingIOError:
        return True
    except OSError:
        # A lease needs the file's owner or CAP_LEASE, and not every file system has leases.
        return False
    return False


def _file_system_of(os_path: str) -> str:
    types = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    return next((types[directory] for directory in Path(os_path).parents if directory in types), "")
